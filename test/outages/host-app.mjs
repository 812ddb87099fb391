// A web server that embeds a node, with no error listener of any kind. It prints its port.
import { createServer } from "node:http";
import { start, task } from "watchbill";

const echo = task("echo", (input) => input);
const node = await start({ tasks: [echo], logger: false });
const roundTrip = async () => node.result((await node.enqueue(echo, "served")).id);
const server = createServer((_, response) => {
  roundTrip().then(
    (result) => response.end(result),
    (error) => response.end(error.code),
  );
});
server.listen(0, "127.0.0.1", () => console.log(server.address().port));
