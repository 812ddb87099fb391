// A member in its own process. It leaves the cluster when its parent disconnects.
import { joinCluster } from "watchbill/cluster";

const cluster = await joinCluster(JSON.parse(process.argv[2]));
cluster.handle("length", (text) => text.length);
process.on("disconnect", () => void cluster.leave());
process.send(cluster.address);
