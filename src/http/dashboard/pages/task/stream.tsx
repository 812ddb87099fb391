import { useLayoutEffect, useRef } from "preact/hooks";
import type { StreamPiece } from "../../../api/types.js";
import { read } from "../../api.js";
import { usePolled } from "../../live.js";
import { Card } from "../../parts/basics.js";

/** The page keeps this much of the end of a stream. */
const MAX_CHARACTERS = 200_000;
/** The box follows new text unless the user has scrolled further up than this. */
const FOLLOW_PX = 24;

/** Consecutive chunks of one step. */
interface Passage {
  readonly step: string;
  readonly round: number;
  readonly text: string;
}

interface Transcript {
  readonly position: number;
  readonly passages: readonly Passage[];
  readonly isCut: boolean;
}

function append(transcript: Transcript, { chunks, position }: StreamPiece): Transcript {
  let passages = [...transcript.passages];
  for (const { step, round, text } of chunks) {
    const isSame = (passage: Passage | undefined): boolean => passage?.step === step && passage.round === round;
    if (text === null) passages = passages.filter((passage) => !isSame(passage));
    else passages.push({ step, round, text: (isSame(passages.at(-1)) ? passages.pop()?.text : "") + text });
  }
  const excess = passages.reduce((sum, { text }) => sum + text.length, 0) - MAX_CHARACTERS;
  let toDrop = excess;
  const kept = passages.flatMap((passage) => {
    const text = passage.text.slice(Math.max(0, toDrop));
    toDrop -= passage.text.length;
    return text === "" ? [] : { ...passage, text };
  });
  return { position, passages: kept, isCut: transcript.isCut || excess > 0 };
}

/** What the task's steps have emitted, as it arrives. */
export function Stream({ id }: { id: string }) {
  const transcript = useRef<Transcript>({ position: 0, passages: [], isCut: false });
  const box = useRef<HTMLPreElement>(null);
  const isFollowing = useRef(true);
  async function catchUp(signal: AbortSignal): Promise<Transcript> {
    for (let hasMore = true; hasMore; ) {
      const piece = await read<StreamPiece>("stream", { id, after: String(transcript.current.position) });
      // A newer call may have read the same piece.
      signal.throwIfAborted();
      if (piece.chunks.length > 0) transcript.current = append(transcript.current, piece);
      hasMore = piece.hasMore;
    }
    return transcript.current;
  }
  const { data } = usePolled(id, catchUp);
  useLayoutEffect(() => {
    if (isFollowing.current) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [data]);
  if (!data?.passages.length) return null;
  function noteScroll(): void {
    const { scrollHeight, scrollTop, clientHeight } = box.current as HTMLPreElement;
    isFollowing.current = scrollHeight - scrollTop - clientHeight < FOLLOW_PX;
  }
  return (
    <Card title="Stream" aside={data.isCut && <small>Only its end is shown</small>}>
      <pre ref={box} tabindex={0} onScroll={noteScroll}>
        {data.passages.map(({ step, text }) => (
          <>
            <small class="text">{step}</small>
            {text}
          </>
        ))}
      </pre>
    </Card>
  );
}
