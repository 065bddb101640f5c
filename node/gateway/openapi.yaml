openapi: 3.1.0
info:
  title: Quorate gateway
  version: "1"
  description: >-
    One user's objects and locks, served by `quorate gateway` on loopback. A name keeps its slashes
    in the path, or has them as %2F. An unknown query parameter is an error. OpenTofu's backend at
    /tfstate/NAME follows OpenTofu's own protocol, whose LOCK and UNLOCK methods OpenAPI cannot describe.
  license: {name: Apache-2.0, identifier: Apache-2.0}
servers:
  - url: http://127.0.0.1:7480
security:
  - bearer: []
  - basic: []
paths:
  /v1/objects:
    get:
      operationId: listObjects
      summary: List the latest version of each object that you may read, in byte order
      parameters: [$ref: "#/components/parameters/prefix"]
      responses:
        "200": {$ref: "#/components/responses/Versions"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/objects/{name}:
    parameters:
      - $ref: "#/components/parameters/name"
      - $ref: "#/components/parameters/timeout"
      - {name: Quorate-Hold, in: header, description: Act under this hold on the name., schema: {type: string}}
    get:
      operationId: getObject
      summary: Read an object, or ranges of it
      parameters:
        - {name: version, in: query, description: "Read this version, and wait for no holder.", schema: {type: integer, format: int64, minimum: 1}}
        - {name: no-lock, in: query, description: "Read the last committed version, and wait for no holder.", schema: {type: boolean}}
        - {name: Range, in: header, schema: {type: string, examples: [bytes=0-99]}}
        - {name: If-Range, in: header, schema: {type: string}}
        - {name: If-None-Match, in: header, schema: {type: string}}
      responses:
        "200": {$ref: "#/components/responses/Content"}
        "206": {$ref: "#/components/responses/Content"}
        "304": {description: The object is still at that version.}
        "416": {description: The range lies outside the object.}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: putObject
      summary: Store the body as the object's next version
      parameters:
        - $ref: "#/components/parameters/ifMatch"
        - {name: If-None-Match, in: header, description: The object must not exist., schema: {type: string, enum: ["*"]}}
      requestBody:
        content:
          application/octet-stream: {schema: {type: string, format: binary}}
      responses:
        "200": {$ref: "#/components/responses/Written"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteObject
      summary: Store a deletion as the object's next version
      parameters: [$ref: "#/components/parameters/ifMatch"]
      responses:
        "200": {$ref: "#/components/responses/Written"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/history/{name}:
    parameters: [$ref: "#/components/parameters/name"]
    get:
      operationId: getHistory
      summary: List an object's versions, oldest first
      responses:
        "200": {$ref: "#/components/responses/Versions"}
        default: {$ref: "#/components/responses/Problem"}
  /v1/locks:
    get:
      operationId: listLocks
      summary: List holders and waiters
      parameters: [$ref: "#/components/parameters/prefix"]
      responses:
        "200":
          description: One on each line.
          content:
            application/jsonl: {schema: {$ref: "#/components/schemas/LockRequest"}}
        default: {$ref: "#/components/responses/Problem"}
  /v1/locks/{name}:
    parameters: [$ref: "#/components/parameters/name"]
    post:
      operationId: acquireLock
      summary: Take a lock, which is exclusive and waited for by default
      parameters:
        - $ref: "#/components/parameters/timeout"
        - {name: ttl, in: query, description: "The lease, from 1s to 60s.", schema: {type: string, default: 10s}}
        - {name: try, in: query, description: Answer 423 rather than wait., schema: {type: boolean}}
        - {name: read, in: query, description: Share the lock with readers., schema: {type: boolean}}
        - {name: group, in: query, description: Share the lock with holders of any one of these., schema: {type: array, items: {type: string}}}
      responses:
        "200": {$ref: "#/components/responses/Grant"}
        default: {$ref: "#/components/responses/Problem"}
    put:
      operationId: renewLock
      summary: Start the lease again
      parameters: [$ref: "#/components/parameters/hold"]
      responses:
        "200": {$ref: "#/components/responses/Grant"}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: releaseLock
      summary: Give the lock up
      parameters: [$ref: "#/components/parameters/hold"]
      responses:
        "204": {description: It was held until now.}
        default: {$ref: "#/components/responses/Problem"}
  /v1/links:
    post:
      operationId: newLink
      summary: Make a link that lets one browser into the console, within ten minutes
      responses:
        "200":
          description: The link.
          content:
            application/json: {schema: {type: object, required: [url], properties: {url: {type: string}}}}
        default: {$ref: "#/components/responses/Problem"}
components:
  securitySchemes:
    bearer: {type: http, scheme: bearer, description: The content of gateway.token in the home.}
    basic: {type: http, scheme: basic, description: "Any user name, with the token as the password."}
  parameters:
    name: {name: name, in: path, required: true, schema: {type: string, examples: [prod/db-password]}}
    prefix: {name: prefix, in: query, schema: {type: string}}
    timeout: {name: timeout, in: query, description: Bounds the wait for a holder., schema: {type: string, examples: [30s]}}
    hold: {name: Quorate-Hold, in: header, required: true, schema: {type: string}}
    ifMatch: {name: If-Match, in: header, description: The version that the object must have., schema: {type: string, examples: ['"3"']}}
  headers:
    ETag: {description: "The version, in double quotes.", schema: {type: string}}
  responses:
    Content:
      description: The bytes. If the transfer fails, they fall short of Content-Length.
      headers: {ETag: {$ref: "#/components/headers/ETag"}}
      content:
        application/octet-stream: {schema: {type: string, format: binary}}
    Written:
      description: The version is synced on a quorum.
      headers: {ETag: {$ref: "#/components/headers/ETag"}}
      content:
        application/json: {schema: {type: object, required: [version], properties: {version: {type: integer, format: int64}}}}
    Versions:
      description: One on each line.
      content:
        application/jsonl: {schema: {$ref: "#/components/schemas/Version"}}
    Grant:
      description: The lock is held.
      content:
        application/json: {schema: {$ref: "#/components/schemas/Grant"}}
    Problem:
      description: >-
        400 or 413 invalid, 401 token, 403 denied, host or origin, 404 not-found, 410 lock-lost,
        412 conflict, 423 busy, 502 corrupt, 503 no-quorum, 504 timeout.
      content:
        application/json: {schema: {$ref: "#/components/schemas/Problem"}}
  schemas:
    Version:
      type: object
      properties:
        name: {type: string}
        version: {type: integer, format: int64}
        fence: {type: integer, format: int64}
        size: {type: integer, format: int64}
        deleted: {type: boolean}
        user: {type: string}
        time: {type: string, format: date-time}
    LockRequest:
      type: object
      properties:
        name: {type: string}
        user: {type: string}
        state: {type: string, enum: [held, waiting, stale]}
        group: {type: string}
        fence: {type: integer, format: int64}
        durable: {type: boolean}
        since: {type: string, format: date-time}
    Grant:
      type: object
      required: [hold, fence, group, valid_ms]
      properties:
        hold: {type: string, description: For the header Quorate-Hold.}
        fence: {type: integer, format: int64, description: Greater than every earlier exclusive holder's. Zero for a shared hold.}
        group: {type: string}
        valid_ms: {type: integer, format: int64, description: Nobody else enters for this long after the request was sent.}
    Problem:
      type: object
      required: [kind, error]
      properties:
        kind: {type: string, enum: [invalid, token, denied, host, origin, not-found, lock-lost, conflict, busy, corrupt, no-quorum, timeout, other]}
        error: {type: string, description: The cause and the next step.}
