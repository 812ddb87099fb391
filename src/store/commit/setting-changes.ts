import type { StepRecord } from "../contract.js";
import { byDialect, type Operation, q } from "../sql/query.js";

// A setting that a function changes lasts at least until the commit. If writes shared that transaction, the others would
// run with it: under another tenant's id, for example. So a write that may reach such a function gets a transaction of
// its own. The functions are found by their source, apart from those of extensions.

/** `set_config`, or SET or RESET at the start of a statement. The SET of an UPDATE follows a name. */
const CHANGES_SETTING = String.raw`\mset_config\M|(^|[;'$]|\m(begin|then|else|loop)\M)\s*(re)?set\s`;
const COMMENT = String.raw`--[^\n]*|/\*([^*]|\*+[^*/])*\*+/`;
/** The first id that PostgreSQL gives to an object that is not its own. */
const FIRST_USER_OID = 16384;

export interface SettingChanger {
  readonly name: string;
  /** Whether a trigger, default, policy, constraint or view calls it, so that a statement need not name it. */
  readonly isCalledImplicitly: number;
}

/** The functions that change a setting, or that name one which does. */
export function* findSettingChangers(): Operation<SettingChanger[]> {
  return yield* byDialect<SettingChanger>({
    postgres: q`
      with recursive functions as (
        select p.oid, lower(p.proname) as name,
          lower(case when p.prosrc = '' then pg_get_functiondef(p.oid) else p.prosrc end) as source
        from pg_proc p where p.oid >= ${FIRST_USER_OID}::oid and not exists (
          select 1 from pg_depend d where d.classid = 'pg_proc'::regclass and d.objid = p.oid and d.deptype = 'e')
      ), changers as (
        select oid, name from functions
        where source ~ ${CHANGES_SETTING} or regexp_replace(source, ${COMMENT}, ' ', 'g') ~ ${CHANGES_SETTING}
        union select f.oid, f.name from functions f join changers c on strpos(f.source, c.name) > 0)
      select name, exists (
        select 1 from pg_depend d where d.refclassid = 'pg_proc'::regclass and d.refobjid = c.oid
          and d.classid <> all (array['pg_proc', 'pg_event_trigger']::regclass[])) as is_called_implicitly
      from changers c`,
  });
}

export function mayChangeSettings({ writes = [] }: StepRecord, changers: readonly SettingChanger[]): boolean {
  if (changers.length === 0) return false;
  const text = writes.map((write) => write.render("postgres").text.toLowerCase()).join(" ");
  return changers.some(({ name, isCalledImplicitly }) => isCalledImplicitly === 1 || text.includes(name));
}
