export type ErrorCode =
  | "INVALID_INPUT"
  | "AGENT_NOT_FOUND"
  | "NAME_TAKEN"
  | "CHILD_NOT_FOUND"
  | "CONFIG_INVALID"
  | "MODEL_NOT_FOUND"
  | "MODEL_AMBIGUOUS"
  | "MODEL_UNAVAILABLE"
  | "TOOL_UNAVAILABLE"
  | "LIMIT_EXCEEDED"
  | "WORKSPACE_UNAVAILABLE"
  | "WORKSPACE_DIRTY"
  | "WORKSPACE_BUSY"
  | "EXECUTION_FAILED"
  | "EXECUTION_TIMEOUT"
  | "RUNTIME_LOST";

export type Failure = { code: ErrorCode; message: string };

/** `code` is for callers, `reason` for tests, and `message` names the cause and the next step for a reader. */
export class CrewError extends Error {
  readonly code: ErrorCode;
  readonly reason: string;

  constructor({ code, reason, message, cause }: Failure & { reason: string; cause?: unknown }) {
    super(message, { cause });
    this.name = "CrewError";
    this.code = code;
    this.reason = reason;
  }
}
