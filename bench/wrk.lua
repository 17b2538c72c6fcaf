-- Takes a method and an optional body, and prints the totals as one line of JSON.
-- With no request() or response() function, wrk runs no Lua for each request.

function init(args)
  wrk.method = args[1]
  wrk.body = args[2]
end

function done(summary, latency)
  local errors = summary.errors
  print(string.format(
    '{"requests": %d, "duration_us": %d, "p50_us": %d, "p99_us": %d,' ..
      ' "socket_errors": %d, "bad_statuses": %d}',
    summary.requests, summary.duration, latency:percentile(50), latency:percentile(99),
    errors.connect + errors.read + errors.write + errors.timeout, errors.status))
end
