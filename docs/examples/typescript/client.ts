// A typed client. It does not reconnect: repeat a failed write on a new one, with the same key.
import { once } from "node:events";
import WebSocket from "ws";
import type { Methods } from "./methods.js";

type Response = {
  id?: number;
  result?: unknown;
  error?: { message: string; data: { code: string } };
};

export class MootError extends Error {
  constructor(readonly code: string, message: string) {
    super(message);
  }
}

const GONE = { error: { message: "The connection has ended.", data: { code: "unreachable" } } };

export class Moot {
  private lastId = 0;
  private readonly waiting = new Map<number | undefined, (response: Response) => void>();

  private constructor(private readonly socket: WebSocket) {
    socket.on("message", (frame) => {
      const response: Response = JSON.parse(frame.toString());
      this.waiting.get(response.id)?.(response);
    });
    socket.on("error", () => socket.terminate());
    socket.on("close", () => this.waiting.forEach((settle) => settle(GONE)));
  }

  static async connect(url: string, token: string): Promise<Moot> {
    const socket = new WebSocket(url, { headers: { Authorization: `Bearer ${token}` } });
    await once(socket, "open");
    return new Moot(socket);
  }

  async call<M extends keyof Methods>(
    method: M,
    params: Methods[M]["params"],
  ): Promise<Methods[M]["result"]> {
    const id = ++this.lastId;
    const { result, error } = await new Promise<Response>((settle) => {
      this.waiting.set(id, settle);
      const frame = JSON.stringify({ jsonrpc: "2.0", id, method, params });
      this.socket.send(frame, (failure) => failure && settle(GONE));
    });
    this.waiting.delete(id);
    if (error) throw new MootError(error.data.code, error.message);
    return result as Methods[M]["result"];
  }

  close(): void {
    this.socket.close();
  }
}
