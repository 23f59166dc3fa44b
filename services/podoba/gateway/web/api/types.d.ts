// The API's types, derived from the declarations that `make lint` generates from OpenAPI.

import type { paths as RequestPaths } from "#openapi/requests";
import type { components, paths as ResponsePaths } from "#openapi/responses";

type Schemas = components["schemas"];

export type Access = Schemas["Access"];
export type Cluster = Schemas["Cluster"];
export type CollectionStatus = Schemas["CollectionStatus"];
export type Concept = Schemas["Concept"];
export type Decision = Schemas["Decision"];
export type Failure = Schemas["Failure"];
export type Group = Schemas["Group"];
export type GroupPage = Schemas["GroupPage"];
export type Hit = Schemas["Hit"];
export type ImageChange = Schemas["ImageChange"];
export type ImageInfo = Schemas["ImageInfo"];
export type Job = Schemas["Job"];
export type LabelCounts = Schemas["LabelCounts"];
export type MapPoint = Schemas["Placed"];
export type Member = Schemas["Member"];
export type Overview = Schemas["Overview"];
export type Region = Schemas["Region"];
export type SearchResult = Schemas["SearchResult"];
export type Segmentation = Schemas["Segmentation"];
export type StageReport = Schemas["StageReport"];
export type Swatch = Schemas["Swatch"];
export type Template = Schemas["Template"];

/** The fields that every image in a response has. */
export type ImageRef = Pick<ImageInfo, "id" | "source">;
export type LabeledImage = Pick<ImageInfo, "id" | "source" | "labels" | "predicted">;

/** A plan or a descriptor. The OpenAPI document leaves `details` open, so it is declared here. */
export type SearchMethod = Omit<Schemas["Method"], "details"> & {
  details: {
    stages?: Schemas["Stage"][];
    stored_as?: string;
    family?: string;
    model?: string | null;
  };
};

/** The body of every failed response. */
export type Problem =
  ResponsePaths["/v1/access"]["get"]["responses"]["4XX"]["content"]["application/problem+json"];

export type HttpMethod = "get" | "post" | "put" | "patch" | "delete";

type CollectionPrefix = "/v1/collections/{collection}";

/** The paths that support the method `M`. */
type ApiPath<M extends HttpMethod> = {
  [P in keyof RequestPaths]: RequestPaths[P] extends Record<M, object> ? P : never;
}[keyof RequestPaths];

type RemovePrefix<P> = P extends `${CollectionPrefix}${infer Suffix}` ? Suffix : never;

type Operation<Paths, M extends HttpMethod, P> = P extends keyof Paths
  ? Paths[P] extends Record<M, infer O>
    ? O
    : never
  : never;

/** The successful response of an operation: parsed JSON, a Blob, or null for status 204. */
type ResponseBody<M extends HttpMethod, P> =
  Operation<ResponsePaths, M, P> extends { responses: infer Responses }
    ? ResponseContent<Responses[keyof Responses & (200 | 201 | 202 | 204)]>
    : never;

type ResponseContent<R> = R extends { content: { "application/json": infer Body } }
  ? Body
  : R extends { content: object }
    ? Blob
    : null;

type PathOption<O> = O extends { parameters: { path: infer Parameters } }
  ? keyof Parameters extends "collection"
    ? unknown
    : { path: Omit<Parameters, "collection"> }
  : unknown;

type QueryOption<O> = O extends { parameters: { query?: infer Query } } ? { query?: Query } : never;

type BodyOption<O> = O extends { requestBody?: never }
  ? unknown
  : O extends { requestBody?: { content: infer Content } }
    ? Content extends { "application/json": infer Json }
      ? { json: Json }
      : Content extends { "multipart/form-data": infer Form }
        ? { form: Form }
        : never
    : never;

interface TransportOptions {
  signal?: AbortSignal;
  /** How often to repeat the request after status 429. */
  maxRetries?: number;
}

type RequestOptions<M extends HttpMethod, P, O = Operation<RequestPaths, M, P>> = TransportOptions &
  PathOption<O> &
  QueryOption<O> &
  BodyOption<O> &
  (ResponseBody<M, P> extends Blob ? { responseType: "blob" } : unknown);

/** `options` may be omitted only if the operation has no required option. */
type OptionsArgument<Options> = {} extends Options ? [options?: Options] : [options: Options];

/** The options of any operation, as the transport code handles them. */
export interface GenericRequestOptions extends TransportOptions {
  path?: Record<string, string>;
  query?: FormFields;
  json?: object;
  form?: FormFields;
  responseType?: "blob";
}

type FieldValue = string | number | boolean | Blob | null | undefined;
export type FormFields = Record<string, FieldValue | FieldValue[]>;

export type RequestFunction = <M extends HttpMethod, P extends ApiPath<M>>(
  method: M,
  path: P,
  ...options: OptionsArgument<RequestOptions<M, P>>
) => Promise<ResponseBody<M, P>>;

/** The options of a collection's operation. */
export type CollectionRequest<
  M extends HttpMethod,
  P extends RemovePrefix<ApiPath<M>>,
> = RequestOptions<M, `${CollectionPrefix}${P}`>;

/** The operations of one collection, with paths relative to `/v1/collections/{collection}`. */
export type CollectionClient = { name: string } & {
  [M in HttpMethod]: <P extends RemovePrefix<ApiPath<M>>>(
    path: P,
    ...options: OptionsArgument<CollectionRequest<M, P>>
  ) => Promise<ResponseBody<M, `${CollectionPrefix}${P}`>>;
};
