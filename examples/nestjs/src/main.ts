import { Body, Controller, Module, Post } from "@nestjs/common";
import { NestFactory } from "@nestjs/core";
import { Jobs, Worker } from "./jobs.js";
import { MailerModule } from "./mailer.js";
import { WelcomeHandler, welcome } from "./welcome.js";

@Controller("users")
class UsersController {
  constructor(private readonly jobs: Jobs) {}

  @Post()
  signUp(@Body("email") email: string) {
    return this.jobs.client.enqueue(welcome, email);
  }
}

@Module({ imports: [MailerModule], controllers: [UsersController], providers: [Jobs, Worker, WelcomeHandler] })
class AppModule {}

const app = await NestFactory.create(AppModule);
app.enableShutdownHooks();
await app.listen(process.env.PORT ?? 3000, process.env.HOST ?? "localhost");
