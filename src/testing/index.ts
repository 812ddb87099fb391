export { type TestNode, type TestNodeOptions, testNode } from "./test-node.js";
