// Takes the place of better-sqlite3 in the tests' own imports where that cannot load. It is a real node:sqlite database,
// with those of better-sqlite3's conveniences that the tests and their ORMs use.
const { DatabaseSync } = process.getBuiltinModule("node:sqlite");

export default class Sqlite extends DatabaseSync {
  constructor(path, { timeout = 5000, readonly = false } = {}) {
    super(path, { timeout, readOnly: readonly });
  }

  get inTransaction() {
    return this.isTransaction;
  }

  exec(sql) {
    super.exec(sql);
    return this;
  }

  prepare(sql) {
    const statement = super.prepare(sql);
    let shape = (row) => (Array.isArray(row) ? row : row && { ...row });
    const call = (method, values) => Object.getPrototypeOf(statement)[method].apply(statement, values.flat());
    return Object.assign(statement, {
      reader: statement.columns().length > 0,
      run: (...values) => call("run", values),
      get: (...values) => shape(call("get", values)),
      all: (...values) => call("all", values).map(shape),
      raw() {
        statement.setReturnArrays(true);
        return statement;
      },
      pluck() {
        shape = (row) => row && Object.values(row)[0];
        return statement;
      },
    });
  }

  pragma(text, { simple = false } = {}) {
    const statement = this.prepare(`pragma ${text}`);
    return simple ? statement.pluck().get() : statement.all();
  }

  defaultSafeIntegers() {
    const prepare = this.prepare.bind(this);
    this.prepare = (sql) => {
      const statement = prepare(sql);
      statement.setReadBigInts(true);
      return statement;
    };
    return this;
  }

  transaction(body) {
    const beginning =
      (mode) =>
      (...args) => {
        const [begin, commit, rollback] = this.isTransaction
          ? ["savepoint nested", "release nested", "rollback to nested; release nested"]
          : [`begin ${mode}`, "commit", "rollback"];
        this.exec(begin);
        try {
          const result = body(...args);
          this.exec(commit);
          return result;
        } catch (error) {
          if (this.isTransaction) this.exec(rollback);
          throw error;
        }
      };
    return Object.assign(beginning("deferred"), { deferred: beginning("deferred"), immediate: beginning("immediate") });
  }

  close() {
    if (this.isOpen) super.close();
  }
}
