/** An error as AWS would answer it. `type` becomes the SDK error's `name`. */
export class ApiError extends Error {
  constructor(
    readonly type: string,
    message: string,
    readonly status = 400,
    readonly fields: object = {},
  ) {
    super(message);
  }
}

export const invalid = (message: string): ApiError => new ApiError("ValidationException", message);
