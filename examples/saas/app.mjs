// The web side of a small SaaS: what its routes would call. It runs no tasks.
import { digest, onboard, recordPayment, refreshIndex, syncContact } from "./tasks.mjs";

const SCHEMA = `
  create table users (email text primary key);
  create table payments (event text, cents integer);
  create table reports (accounts integer, total integer);
  create table refunds (order_id text, decision text);
  create table requests (tenant text, path text);

  -- Whoever inserts a row, in whatever language, enqueues a task in the same transaction.
  create trigger meter_request after insert on requests begin
    insert into watchbill_enqueue (name, input, tags)
    values ('meter-usage', json_object('tenant', new.tenant, 'path', new.path), json_array('tenant:' || new.tenant));
  end;`;

const FREE_PLAN = { throttle: { max: 5, per: "1s" } };

/** `db` is a better-sqlite3 connection to the file that is also the client's store. */
export function createApp(db, client) {
  db.exec(SCHEMA);
  return {
    // The user and the onboarding task commit together, or not at all.
    signUp: db.transaction((email) => {
      void client.enqueue(onboard, { email }, { tx: db });
      db.prepare("insert into users values (?)").run(email);
    }),

    onPaymentWebhook: (event, cents) => client.enqueue(recordPayment, { event, cents }, { id: `webhook:${event}` }),

    async addTenant(tenant, { plan, timeZone, digestCron = "0 7 * * 1-5" }) {
      await client.schedules.set(`digest:${tenant}`, digest, { cron: digestCron, timeZone, input: { tenant } });
      if (plan === "free") await client.setLimit(syncContact, { key: tenant, ...FREE_PLAN });
    },

    importContacts: (contacts) =>
      client.enqueueMany(
        syncContact,
        contacts.map((input) => ({ input })),
      ),

    saveDocument: (document) =>
      client.enqueue(refreshIndex, document, { debounce: { key: `${document.tenant}:${document.id}`, wait: "500ms" } }),

    logRequest: (tenant, path) => db.prepare("insert into requests values (?, ?)").run(tenant, path),

    async eraseTenant(tenant) {
      // The schedule goes first, or it could make another task.
      await client.schedules.delete(`digest:${tenant}`);
      await client.clearLimit(syncContact, { key: tenant });
      db.prepare("delete from requests where tenant = ?").run(tenant);
      await client.deleteMany({ tag: `tenant:${tenant}` });
    },
  };
}
