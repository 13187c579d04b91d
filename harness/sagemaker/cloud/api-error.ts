import { SpotcheckError } from "../../base/errors.ts";
import { type Markup, markup } from "../../base/markup.ts";

/** An error as AWS would answer it. `type` becomes the SDK error's `name`. */
export class ApiError extends SpotcheckError {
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

/** S3 sends this element alone, and the query services wrap it. */
export const errorElement = ({ type, message }: ApiError): Markup =>
  markup`<Error><Code>${type}</Code><Message>${message}</Message></Error>`;
