// The error type that the page shows to the user.

/** An expected failure: an RFC 9457 problem from the server, or one detected in the browser. */
export class ProblemError extends Error {
  /**
   * @param {string} code The problem's `code`, such as "not-found".
   * @param {string} detail The message for the user.
   */
  constructor(code, detail) {
    super(detail);
    this.code = code;
  }
}
