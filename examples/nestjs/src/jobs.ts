import {
  Injectable,
  type OnApplicationBootstrap,
  type OnApplicationShutdown,
  type OnModuleDestroy,
} from "@nestjs/common";
import { connect, type Node, start } from "watchbill";
import { WelcomeHandler } from "./welcome.js";

@Injectable()
export class Worker implements OnApplicationBootstrap, OnModuleDestroy {
  private node?: Node;

  constructor(private readonly welcome: WelcomeHandler) {}

  async onApplicationBootstrap() {
    this.node = await start({ store: process.env.DATABASE_URL, tasks: [this.welcome.task] });
  }

  async onModuleDestroy() {
    await this.node?.stop();
  }
}

@Injectable()
export class Jobs implements OnApplicationShutdown {
  readonly client = connect({ store: process.env.DATABASE_URL });

  async onApplicationShutdown() {
    await this.client.stop();
  }
}
