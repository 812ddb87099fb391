import type { ApiError, Changed } from "../api/types.js";

export type Params = Readonly<Record<string, string | undefined>>;

const TIMEOUT_MS = 15_000;
const TOKEN_KEY = "watchbill token";
const API = `${location.origin}${location.pathname.replace(/\/$/, "")}/api/`;
/** Fires after each action, so that every view on the page refreshes at once. */
export const changes = new EventTarget();
export const refreshViews = (): void => void changes.dispatchEvent(new Event("change"));

export class Failure extends Error {
  /** 0 if the API itself did not answer. */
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
const IN_DOUBT = "The change may have been made all the same, so look before you repeat it.";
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
  if (!answer?.remedy) throw foreignFailure(method, response);
  const { message, remedy } = answer as ApiError;
  const isInDoubt = method === "POST" && response.status >= 500;
  throw new Failure(response.status, { message, remedy: isInDoubt ? `${remedy} ${IN_DOUBT}` : remedy });
}

/** For an answer from a proxy or the host application. Its status is not the API's: a 401 there asks for no token. */
function foreignFailure(method: "GET" | "POST", { status, redirected }: Response): Failure {
  const message = redirected ? "The server answered with another page." : `The server answered with status ${status}.`;
  const isSignedOut = redirected || status === 401 || status === 403;
  return new Failure(0, { message, remedy: isSignedOut ? "Reload the page to sign in again." : REMEDIES[method] });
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
