"""Decodes OTLP requests, given as a JSON list of hex strings, with OpenTelemetry's own definitions."""

import json
import sys

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

spans = [
    {
        "name": next(it.value.string_value for it in resource.resource.attributes if it.key == "service.name")
        + f": {span.name}",
        "trace": span.trace_id.hex(),
        "id": span.span_id.hex(),
        "parent": span.parent_span_id.hex(),
        "failed": span.status.code == span.status.STATUS_CODE_ERROR,
    }
    for body in json.load(sys.stdin)
    for resource in ExportTraceServiceRequest.FromString(bytes.fromhex(body)).resource_spans
    for scope in resource.scope_spans
    for span in scope.spans
]
json.dump(spans, sys.stdout)
