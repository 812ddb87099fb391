import { setTimeout } from "node:timers/promises";
import { Injectable, Module, type OnModuleDestroy } from "@nestjs/common";

@Injectable()
export class Mailer implements OnModuleDestroy {
  async send(email: string) {
    console.log(`Sending to ${email}`);
    await setTimeout(3000); // Stands in for a mail service.
    console.log(`Sent to ${email}`);
  }

  onModuleDestroy() {
    console.log("Mailer closed");
  }
}

@Module({ providers: [Mailer], exports: [Mailer] })
export class MailerModule {}
