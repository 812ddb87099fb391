import type { ApiError, Changed } from "../api/types.js";

export type Params = Readonly<Record<string, string | undefined>>;

const TIMEOUT_MS = 15_000;
const TOKEN_KEY = "watchbill token";
const API = `${location.origin}${location.pathname.replace(/\/$/, "")}/api/`;
/** Fires after each action, so that every view on the page refreshes at once. */
export const changes = new EventTarget();
export const refreshViews = (): void => void changes.dispatchEvent(new Event("change"));

export class Failure extends Error {
  readonly status: number;
  readonly remedy: string;

  constructor(status: number, { message, remedy }: ApiError) {
    super(message);
    this.status = status;
    this.remedy = remedy;
  }
}

export function toQuery(params: Params): string {
  const query = new URLSearchParams(Object.entries(params).filter((entry): entry is [string, string] => !!entry[1]));
  return query.size > 0 ? `?${query}` : "";
}

/** No body parser of a host application, such as `express.json()`, takes a body of this type away from the handler. */
const BODY_TYPE = "application/vnd.watchbill";
const NO_ANSWER = "The dashboard's server does not answer.";
const REMEDIES = {
  GET: "This page keeps trying.",
  POST: "The change may or may not have been made, and is not sent again. Check, and repeat it if need be.",
} as const;

async function request<Answer>(method: "GET" | "POST", path: string, body?: string): Promise<Answer> {
  const token = sessionStorage.getItem(TOKEN_KEY);
  const headers = {
    ...(token && { authorization: `Bearer ${encodeToken(token)}` }),
    ...(method === "POST" && { "content-type": BODY_TYPE, "x-watchbill-origin": location.origin }),
  };
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const response = await fetch(API + path, { method, headers, signal, ...(body !== undefined && { body }) }).catch(
    () => {
      throw new Failure(0, { message: NO_ANSWER, remedy: REMEDIES[method] });
    },
  );
  // A proxy's error page may not be JSON.
  const answer = await response.json().catch(() => undefined);
  if (response.ok && answer) return answer;
  const unexpected = { message: `The server answered with status ${response.status}.`, remedy: REMEDIES[method] };
  throw new Failure(response.status, answer?.remedy ? answer : unexpected);
}

export const read = <Answer>(resource: string, params: Params = {}): Promise<Answer> =>
  request("GET", resource + toQuery(params));

/** Replaces characters that would make `fetch` throw. No valid token has them, so the server just refuses it. */
const encodeToken = (token: string): string => token.replace(/[^!-~]/g, "?");

export const hasToken = (): boolean => sessionStorage.getItem(TOKEN_KEY) !== null;

export function setToken(token: string): void {
  sessionStorage.setItem(TOKEN_KEY, token.trim());
  refreshViews();
}

/** Takes the token from a link that the server printed, and removes it from the address bar. */
export function takeTokenFromLink(): void {
  const token = /^#token=(.+)$/.exec(location.hash)?.[1];
  if (token === undefined) return;
  history.replaceState(null, "", "#/");
  setToken(token);
}

/** Sends a change, and leaves the refresh to the caller. */
export const send = (action: string, params: Params, body?: string): Promise<Changed> =>
  request("POST", action + toQuery(params), body);

export const change = (action: string, params: Params, body?: string): Promise<Changed> =>
  send(action, params, body).finally(refreshViews);
