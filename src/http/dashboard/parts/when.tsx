import { useEffect, useState } from "preact/hooks";
import { moment, relative } from "../format.js";
import { useNow } from "../summary.js";
import { None } from "./basics.js";

const STORAGE_KEY = "watchbill exact times";
const toggles = new EventTarget();
const areTimesExact = (): boolean => sessionStorage.getItem(STORAGE_KEY) === "true";

export function toggleExactTimes(): void {
  sessionStorage.setItem(STORAGE_KEY, String(!areTimesExact()));
  toggles.dispatchEvent(new Event("change"));
}

/** Whether the user has asked for dates and times in place of "5m ago". */
export function useExactTimes(): boolean {
  const [isExact, setExact] = useState(areTimesExact);
  useEffect(() => {
    const follow = (): void => setExact(areTimesExact());
    toggles.addEventListener("change", follow);
    return () => toggles.removeEventListener("change", follow);
  }, []);
  return isExact;
}

export function When({ at }: { at: number | null }) {
  const now = useNow();
  const isExact = useExactTimes();
  if (at === null) return <None />;
  return <time>{isExact ? moment(at) : relative(at, now)}</time>;
}
