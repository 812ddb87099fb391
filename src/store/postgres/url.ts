const PARTS = /^(postgres(?:ql)?:\/\/)(?:(.*)@)?([^/?@]*)([^?@]*)(?:\?(.*))?$/is;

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
  // A node finds a peer's connections by their name, so the URL must not replace it.
  const parameters = query.split("&").filter((parameter) => parameter && !parameter.startsWith("application_name="));
  const rest = path + (parameters.length > 0 ? `?${parameters.join("&")}` : "");
  return hosts.split(",").map((host) => scheme + (user === undefined ? "" : `${user}@`) + host + rest);
}
