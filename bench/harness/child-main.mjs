// The far side of child.mjs.
const loading = import(`../processes/${process.argv[2]}.mjs`);

process.on("disconnect", () => process.exit());
process.on("message", ({ id, method, args }) => {
  loading
    .then((methods) => methods[method](...args))
    .then(
      (value) => process.send({ id, value }),
      (error) => process.send({ id, error: error.stack }),
    );
});
