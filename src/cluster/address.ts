import { isIP } from "node:net";

export interface HostPort {
  readonly host: string;
  /** 0 if none was given. */
  readonly port: number;
}

const HOST_PORT = /^(?:\[(?<v6>[^\]]+)\]|(?<name>[\w.-]+))(?::(?<port>\d{1,5}))?$/;

/** Reads `host`, `host:port`, `[v6]:port` or a bare IPv6 address. */
export function parseAddress(text: string): HostPort | undefined {
  if (isIP(text) === 6) return { host: text, port: 0 };
  const { v6, name, port = "0" } = HOST_PORT.exec(text)?.groups ?? {};
  // A port alone would pass for a host name, and resolve to an address that nobody meant.
  const host = v6 !== undefined && isIP(v6) === 6 ? v6 : /^\d+$/.test(name ?? "") ? undefined : name;
  return host !== undefined && Number(port) <= 65_535 ? { host, port: Number(port) } : undefined;
}

export const formatAddress = ({ host, port }: HostPort): string =>
  host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;

export const isWildcard = (host: string): boolean => host === "0.0.0.0" || host === "::";
export const isLoopback = (host: string): boolean => host.startsWith("127.") || host === "::1";

export function isIpAndPort(text: string): boolean {
  const address = parseAddress(text);
  return address !== undefined && address.port > 0 && isIP(address.host) !== 0;
}
