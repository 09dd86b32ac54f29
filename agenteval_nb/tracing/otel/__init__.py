"""Reading OpenTelemetry spans as model and tool calls."""
