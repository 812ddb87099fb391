/** Small enough to cross any IPv6 path, and common tunnels, without fragmentation. */
export const MAX_DATAGRAM_BYTES = 1200;
/** The bytes of a datagram that are left for a message's lists, after encryption, addressing and fixed fields. */
export const LIST_BUDGET_BYTES = 1030;
export const MAX_FRAME_BYTES = 1024 * 1024;

export const ID_LENGTH = 10;
export const MAX_ADDRESS_BYTES = 64;
export const MAX_NAME_BYTES = 200;
export const MAX_ZONE_BYTES = 64;

// A key and its value must fit in one datagram. State is sent in version order, so a larger entry would block all later
// ones.
export const MAX_KEY_BYTES = 128;
export const MAX_STATE_VALUE_BYTES = 800;
export const MAX_STATE_KEYS = 128;
export const MAX_BROADCAST_BYTES = 64 * 1024;

// Upper bounds on encoded sizes, so that a protocol can fill a datagram without encoding anything.
export const ID_BYTES = ID_LENGTH + 1;
export const COUNTER_BYTES = 5;
export const textBytes = (text: string): number => Buffer.byteLength(text) + 3;

/** The share of another member's duration that can be relied on. The rest allows for clocks that run at different rates. */
export const DRIFT_MARGIN = 0.9;
