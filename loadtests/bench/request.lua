-- wrk sends the requests in the file that it is given, in turn, and reports one line of JSON.
-- A zero byte separates the requests. A byte 1 stands for a new id's last twelve digits, and a byte 2 for the time.
local templates, turn, serial = {}, 0, 0

function init(arguments)
  local file = assert(io.open(arguments[1], "rb"))
  for text in file:read("*a"):gmatch("%Z+") do
    local template = {parts = {}, ids = {}, times = {}}
    for fixed, marker in text:gmatch("([^\1\2]*)([\1\2]?)") do
      table.insert(template.parts, fixed)
      if marker ~= "" then
        table.insert(template.parts, marker)
        table.insert(marker == "\1" and template.ids or template.times, #template.parts)
      end
    end
    table.insert(templates, template)
  end
  file:close()
  serial = os.time() % 10000 * 1e8
end

function request()
  turn = turn % #templates + 1
  local template = templates[turn]
  for _, place in ipairs(template.ids) do
    serial = serial + 1
    template.parts[place] = string.format("%012d", serial)
  end
  for index, place in ipairs(template.times) do
    template.parts[place] = os.date("!%Y-%m-%dT%H:%M:%S") .. string.format(".%06dZ", (serial - index) % 1e6)
  end
  return table.concat(template.parts)
end

function done(summary, latency)
  local errors = summary.errors
  io.write(string.format(
    '{"answers": %d, "refused": %d, "failed": %d, "seconds": %f, "p99_ms": %f}\n',
    summary.requests, errors.status, errors.connect + errors.read + errors.write + errors.timeout,
    summary.duration / 1e6, latency:percentile(99) / 1e3))
end
