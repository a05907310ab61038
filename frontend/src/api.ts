/** Calls to the server, as the signed-in user. */

export class ApiError extends Error {
  constructor(
    message: string,
    readonly status: number,
    readonly reply: any = null,
  ) {
    super(message);
  }
}

const meta = (name: string) => document.querySelector<HTMLMetaElement>(`meta[name="${name}"]`)?.content ?? "";

/** The workspace is named so that a tab left open cannot write to the one that another tab switched to. */
export const proof = () => ({ "X-CSRF-Token": meta("csrf-token"), "X-Tenant-Id": meta("workspace-id") });

/** Sends `body` as JSON, or as it is if it is a file or form data. Throws an ApiError with the server's message. */
export async function api<Reply = any>(method: string, url: string, body?: unknown, signal?: AbortSignal): Promise<Reply> {
  const isRaw = body instanceof FormData || body instanceof Blob;
  const headers = isRaw ? proof() : { ...proof(), "Content-Type": "application/json" };
  const request = { method, headers, signal, mode: "same-origin", body: isRaw ? body : JSON.stringify(body) } as const;
  const response = await fetch(url, request).catch((error) => {
    throw signal?.aborted ? error : new ApiError("The server cannot be reached. Try again.", 0);
  });
  const text = await response.text();
  if (!response.ok) throw failure(response.status, text);
  return text ? JSON.parse(text) : (null as Reply);
}

/** A page's HTML, asked for as htmx would. Once signed out, the server has the whole page reloaded instead. */
export async function fragment(url: string, signal?: AbortSignal): Promise<string> {
  const response = await fetch(url, { signal, headers: { "HX-Request": "true" } });
  const text = await response.text();
  if (!response.ok) throw failure(response.status, text);
  if (!response.headers.has("HX-Refresh")) return text;
  location.reload();
  throw new ApiError("You are signed out.", 401);
}

export function failure(status: number, text: string): ApiError {
  try {
    const reply = JSON.parse(text);
    return new ApiError(reply.detail, status, reply);
  } catch {
    return new ApiError(`The server answered with status ${status}.`, status);
  }
}

export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));
