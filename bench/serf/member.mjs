// One Watchbill member with default settings. Like Serf's agent, it prints a line when another joins or dies.
import { joinCluster } from "../../dist/cluster/index.js";

const [name, bind, ...seeds] = process.argv.slice(2);
const cluster = await joinCluster({ name, bind, seeds, secret: "a secret for the benchmark", size: "open" });
const print = (member) => console.log(`${member.status} ${member.name}`);
cluster.members().forEach(print);
cluster.on("member", print);
