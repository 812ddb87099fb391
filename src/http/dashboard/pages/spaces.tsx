import type { SpaceSize, SpaceSizes, TupleList, TupleView } from "../../api/types.js";
import { tupleDialog } from "../actions/answer.js";
import { Button } from "../actions/button.js";
import { openDialog } from "../actions/dialog.js";
import type { Params } from "../api.js";
import { atLeast, short } from "../format.js";
import { useLive } from "../live.js";
import { Badge, Card, Empty, Heading, Loaded, Notice, Tabs } from "../parts/basics.js";
import { FilterForm } from "../parts/filter-form.js";
import { type Column, Table } from "../parts/table.js";
import { Value } from "../parts/value.js";
import { WaiterTable } from "../parts/waiter-table.js";
import { When } from "../parts/when.js";
import { go, link } from "../route.js";

const FIELDS = [
  { name: "space", label: "Space" },
  { name: "pattern", label: "Pattern", placeholder: '["paid", *]' },
];

export function Spaces({ params }: { params: Params }) {
  const live = useLive<SpaceSizes>("spaces", {}, { everyMs: 5000 });
  const space = params.space ?? live.data?.spaces[0]?.name;
  const { pattern } = params;
  return (
    <>
      <Heading title="Tuple spaces" about="What tasks wait for, and what clients hand each other.">
        {space && <Button onPress={() => openDialog(tupleDialog(space, pattern))}>Write a tuple</Button>}
      </Heading>
      <Loaded live={live}>
        {({ spaces, hasMore }) =>
          space === undefined ? (
            <Card>
              <Empty title="Every space is empty">
                Write a tuple with <code>{'client.space().write(["paid", 42])'}</code>.
              </Empty>
            </Card>
          ) : (
            <>
              {hasMore && (
                <Notice
                  tone="busy"
                  message={`There are more than these ${spaces.length} spaces.`}
                  remedy="Type the name of any other below."
                />
              )}
              <Tabs label="Space" tabs={spaces.map((each) => tabOf(each, space))} />
              <FilterForm
                fields={FIELDS}
                values={{ space, pattern }}
                onApply={(typed) => go("spaces", { ...typed, space: typed.space ?? space })}
              />
              <Tuples space={space} pattern={pattern} size={spaces.find(({ name }) => name === space)} />
              <WaiterTable page="spaces" params={{ ...params, space }} space={space} />
            </>
          )
        }
      </Loaded>
    </>
  );
}

const tabOf = ({ name, tuples, capped }: SpaceSize, chosen: string) => ({
  href: link("spaces", { space: name }),
  on: name === chosen,
  text: (
    <>
      <span class="text">{name}</span> <small>{short(tuples) + (capped.includes("tuples") ? "+" : "")}</small>
    </>
  ),
});

const COLUMNS: Column<TupleView>[] = [
  {
    title: "Tuple",
    class: "wide",
    cell: ({ seq, value }) => <Value value={value} title="Tuple" resource="tuple" params={{ seq: String(seq) }} />,
  },
  {
    title: "State",
    cell: ({ isOnLoan, owner }) =>
      isOnLoan ? (
        <>
          <Badge tone="busy">on loan</Badge> <small>to {owner ?? "a client"}</small>
        </>
      ) : (
        <Badge tone="plain">free</Badge>
      ),
  },
  { title: "Written", class: "number", cell: ({ writtenAt }) => <When at={writtenAt} /> },
  {
    title: "Expires",
    class: "number",
    cell: ({ expiresAt }) => (expiresAt === null ? undefined : <When at={expiresAt} />),
  },
];

function Tuples({ size, ...search }: { space: string; pattern: string | undefined; size: SpaceSize | undefined }) {
  const figure = (count: SpaceSize["capped"][number]) => size && atLeast(size[count], size.capped.includes(count));
  const sizes = size && (
    <small>
      {figure("tuples")} in all, {figure("loans")} on loan, {figure("waiters")} waiting
    </small>
  );
  const empty = search.pattern ? (
    <Empty title="No tuple matches">A pattern matches only tuples of its own length.</Empty>
  ) : (
    <Empty title="This space has no tuples" />
  );
  return (
    <Loaded live={useLive<TupleList>("tuples", search, { everyMs: 2000, holds: true })}>
      {({ tuples, hasMore }) => (
        <Card title="Tuples" aside={sizes}>
          <Table rows={tuples} keyOf={({ seq }) => seq} empty={empty} columns={COLUMNS} />
          {hasMore && <footer>There are more than these {tuples.length}. Narrow them down with a pattern.</footer>}
        </Card>
      )}
    </Loaded>
  );
}
