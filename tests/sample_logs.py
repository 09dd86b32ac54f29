"""Small logs in other tools' formats."""

import json
import struct
import zipfile
import zlib

import pyarrow

USAGE = {"input_tokens": 10, "output_tokens": 5, "total_tokens": 115, "input_tokens_cache_read": 100}
CALL = {"id": "c", "function": "find", "arguments": {"city": "Lima"}}


def inspect_sample(id, epoch=1, value="C", **more):
    asked, said = {"role": "user", "content": "Capital of Peru?"}, {"role": "assistant", "content": "Lima"}
    output = {"model": "m", "choices": [{"message": said, "stop_reason": "stop"}], "usage": USAGE}
    model = {"event": "model", "model": "lab/m", "output": output, "timestamp": "2025-01-01T00:00:00Z"}
    return {
        "id": id,
        "epoch": epoch,
        "input": asked["content"],
        "target": "Lima",
        "messages": [
            asked,
            {"role": "assistant", "content": "", "tool_calls": [CALL]},
            {"role": "tool", "content": "found", "tool_call_id": "c"},
            said,
        ],
        "output": output,
        "scores": {"match": {"value": value, "explanation": "why"}},
        "working_time": 3,
        "events": [
            {**model, "input": [], "input_refs": [[0, 1]]},
            {"event": "tool", **CALL, "result": "attachment://b"},
            {"event": "span_begin", "id": "s", "type": "scorers"},
            {**model, "span_id": "s", "working_time": 1},
        ],
        "events_data": {"messages": [{"role": "user", "content": "attachment://a"}]},
        "attachments": {"a": "Capital of Peru?", "b": "found"},
        **more,
    }


def inspect_log(*samples, status="success"):
    task = {"task": "capitals", "model": "lab/m", "created": "2025-01-01T01:00:00+01:00"}
    task |= {"dataset": {"sample_ids": [1, 2]}, "config": {"epochs": 2}}
    return {
        "version": 2,
        "status": status,
        "eval": task,
        "results": {"total_samples": len(samples)},
        "samples": list(samples),
    }


def write_archive(path, log, header="header.json", zstandard=False):
    members = {header: {**log, "samples": None}}
    members |= {f"samples/{s['id']}_epoch_{s['epoch']}.json": s for s in log["samples"]}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_STORED if zstandard else zipfile.ZIP_DEFLATED) as archive:
        for name, value in members.items():
            text = json.dumps(value).encode()
            frames = (pyarrow.compress(part, "zstd", asbytes=True) for part in (text[:9], text[9:]))
            archive.writestr(name, b"".join(frames) if zstandard else text)
            if zstandard:  # the directory is written from these on closing
                member = archive.getinfo(name)
                member.compress_type, member.file_size, member.CRC = 93, len(text), zlib.crc32(text)
    return path


def with_stated_size(path, size):
    content = bytearray(path.read_bytes())
    struct.pack_into("<I", content, content.rindex(b"PK\x01\x02") + 24, size)
    path.write_bytes(content)
    return path


def promptfoo_result(model="openai:a", city="Lima", success=True, **more):
    check = {"type": "equals", "value": "{{ city }}"}
    part = {"pass": success, "score": int(success), "reason": "why", "assertion": check}
    return {
        "provider": {"id": model, "label": ""},
        "prompt": {"raw": f"Say {city}", "label": "Say {{city}}"},
        "vars": {"city": city},
        "testCase": {"assert": [check]},
        "response": {"output": city, "tokenUsage": {"prompt": 10, "completion": 5, "total": 15}},
        "success": success,
        "score": int(success),
        "gradingResult": {**part, "assertion": None, "componentResults": [part]},
        "error": None if success else "why",
        "failureReason": int(not success),
        "latencyMs": 20,
        "cost": 0.5,
        **more,
    }


def promptfoo_log(*results):
    return {"evalId": "e", "results": {"version": 3, "results": list(results)}, "config": {}}


def langfuse_trace(level="DEFAULT"):
    times = {"startTime": "2025-01-01T00:00:00Z", "endTime": "2025-01-01T00:00:02Z", "traceId": "t"}
    reply = {
        "role": "assistant",
        "tool_calls": [{"id": "c", "function": {"name": "find", "arguments": "{}"}}],
    }
    call = {
        "model": "m",
        "output": reply,
        "usageDetails": {"input": 10, "input_cached_tokens": 90, "output": 5},
    }
    return {
        "id": "t",
        "input": "Capital of Peru?",
        "output": '"Lima"',
        "scores": [{"name": "stars", "value": 4}, {"name": "tone", "value": 0, "dataType": "CATEGORICAL"}],
        "observations": [
            {
                "id": "a",
                "type": "SPAN",
                "name": "agent",
                "parentObservationId": None,
                "level": level,
                **times,
            },
            {"id": "b", "type": "GENERATION", "parentObservationId": "a", "totalCost": 0.5, **call, **times},
            {"id": "c", "type": "SPAN", "name": "tool.find", "parentObservationId": "a", **times},
        ],
    }
