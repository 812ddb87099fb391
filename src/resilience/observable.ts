import { Emitter, type Unsubscribe } from "../base/emitter.js";

/** Has events that anyone may hear, and only it may emit. */
export abstract class Observable<Events> {
  protected readonly events = new Emitter<Events>();

  on<Name extends keyof Events>(name: Name, listener: (event: Events[Name]) => unknown): Unsubscribe {
    return this.events.on(name, listener);
  }
}
