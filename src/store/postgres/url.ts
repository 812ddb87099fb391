const PARTS = /^(postgres(?:ql)?:\/\/)(?:(.*)@)?([^/?@]*)([^?@]*)(?:\?(.*))?$/is;
// A node finds a peer's connections by their name, and the driver's timer knows nothing of when a pipeline has ended.
const OVERRULED = /^(application_name|query_timeout)=/;

export const isPostgresUrl = (location: string): boolean => /^postgres(ql)?:\/\//i.test(location);

/** A URL without its password or parameters, fit to be printed. */
export function redact(url: string): string {
  return url
    .replace(/([?&])password=.*$/is, "$1")
    .replace(/^([\w+.-]+:\/\/[^:@/]*):.*@/s, "$1@")
    .replace(/\?.*$/s, "");
}

/** One URL for each host of `postgres://a,b:5433/db`, which `pg` cannot read itself. */
export function urlsByHost(url: string): string[] {
  const [, scheme, user, hosts = "", path = "", query = ""] = PARTS.exec(url) ?? [];
  if (scheme === undefined) return [url];
  const parameters = query.split("&").filter((parameter) => parameter && !OVERRULED.test(parameter));
  const rest = path + (parameters.length > 0 ? `?${parameters.join("&")}` : "");
  return hosts.split(",").map((host) => scheme + (user === undefined ? "" : `${user}@`) + host + rest);
}
