export interface Envelope {
  readonly protocol: string;
  readonly message: unknown;
}

export interface Datagram {
  readonly from: { readonly id: string; readonly address: string };
  readonly to: string;
  readonly envelope: Envelope;
}
