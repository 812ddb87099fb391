import type { Params } from "../api.js";
import { Heading } from "../parts/basics.js";
import { WaiterTable } from "../parts/waiter-table.js";

export const Waiters = ({ params }: { params: Params }) => (
  <>
    <Heading title="Waiters" about="Tasks that are suspended until a tuple or a message comes." />
    <WaiterTable page="waiters" params={params} />
  </>
);
