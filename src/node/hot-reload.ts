import type { Logger } from "../base/logger.js";
import { definitionOf } from "../definitions/definition.js";
import type { TaskRef } from "../definitions/task-ref.js";

interface StartedNode {
  readonly store: string;
  readonly tasks: readonly TaskRef[];
  readonly isStopping: () => boolean;
}

/** The key of this process's nodes on `globalThis`. A hot reload may load this module afresh too. */
const STARTED = Symbol.for("watchbill.started-nodes");

/**
 * Records a node, and warns if a running node of this process has other handlers for the same tasks, which is what a
 * hot reload leaves behind. Returns a function that forgets the node.
 */
export function warnOfHotReload(node: StartedNode, logger: Logger): () => void {
  const started = ((globalThis as { [STARTED]?: Set<StartedNode> })[STARTED] ??= new Set());
  const handlers = new Map(node.tasks.map(definitionOf).map(({ name, handler }) => [name, handler]));
  const outdated = [...started]
    .filter(({ store, isStopping }) => store === node.store && !isStopping())
    .flatMap(({ tasks }) => tasks.map(definitionOf))
    .filter(({ name, handler }) => handlers.has(name) && handlers.get(name) !== handler);
  if (outdated.length > 0) {
    logger.warn(
      { tasks: [...new Set(outdated.map(({ name }) => name))] },
      "This process already runs a node with other handlers for these tasks, as after a hot reload, so some tasks will " +
        "run the old code. Stop that node before starting another, or in development use `watchbill run --watch`.",
    );
  }
  started.add(node);
  return () => started.delete(node);
}
