// A folder imports only from the rows below its own.
const rows = [
  ["cli"],
  ["sim", "testing", "orm"],
  ["node"],
  ["http"],
  ["monitoring"],
  ["worker"],
  ["maintenance"],
  ["liveness"],
  ["execution"],
  ["client"],
  ["space"],
  ["definitions"],
  ["store", "cluster"],
  ["supervision"],
  ["resilience"],
  ["base"],
];

const downwardOnly = rows.flatMap((row, index) =>
  row.map((folder) => ({
    name: `${folder}-imports-downward`,
    severity: "error",
    from: { path: `^src/${folder}/` },
    to: { path: "^src/", pathNot: `^src/(${[folder, ...rows.slice(index + 1).flat()].join("|")})/` },
  })),
);

module.exports = {
  forbidden: [
    ...downwardOnly,
    {
      name: "no-cycles",
      severity: "error",
      from: {},
      to: { circular: true },
    },
    {
      name: "only-the-store-knows-its-sql",
      comment: "The simulator is a database driver of its own, and the demo queries tables of its own.",
      severity: "error",
      from: {
        path: "^src/",
        pathNot: "^src/(store/|sim/fleet/(changes|shared-store|store-link)\\.ts$|cli/demo/ledger\\.ts$)",
      },
      to: {
        path: "^src/store/(queue|limits|waits|leases|admin|monitoring|schedules|retention|messages|streams|commit|space|sql|sql-api|migrations|drivers|contract)/",
      },
    },
    {
      name: "the-browser-shares-only-types",
      severity: "error",
      from: { path: "^src/http/dashboard/" },
      to: { path: "^src/", pathNot: "^src/(http/dashboard/|client/wording\\.ts$)", dependencyTypesNot: ["type-only"] },
    },
    {
      name: "the-wording-that-the-browser-bundles-imports-only-types",
      severity: "error",
      from: { path: "^src/client/wording\\.ts$" },
      to: { dependencyTypesNot: ["type-only"] },
    },
    {
      name: "no-io-in-the-core",
      severity: "error",
      from: { path: "^src/(worker|maintenance|execution|client|definitions|space|resilience|cluster/protocols)/" },
      to: { path: "^(net|dgram|dns|fs|http|child_process|worker_threads)(/|$)|node_modules/(pg|better-sqlite3)/" },
    },
  ],
  options: { doNotFollow: { path: "node_modules" }, tsPreCompilationDeps: true },
};
