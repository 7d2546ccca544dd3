-- The action lua.seawall: asks Seawall about the request, and either sends its refusal to the client or sets
-- txn.seawall_passed.

local url = assert(os.getenv("SEAWALL_CHECK_URL"), "SEAWALL_CHECK_URL is not set")
local token_path = assert(os.getenv("SEAWALL_TOKEN_FILE"), "SEAWALL_TOKEN_FILE is not set")
local token_file = assert(io.open(token_path))
local token = token_file:read("l")
token_file:close()
local fail_open = os.getenv("SEAWALL_MODE") == "fail-open"

local about_one_hop = {
  ["connection"] = true, ["content-length"] = true, ["expect"] = true, ["keep-alive"] = true,
  ["te"] = true, ["transfer-encoding"] = true, ["upgrade"] = true, ["x-seawall-verdict"] = true,
}

-- HAProxy numbers a header's values from 0.
local function passed_on(headers)
  local kept = {}
  for name, values in pairs(headers) do
    if not about_one_hop[name] then kept[name] = table.move(values, 0, #values, 1, {}) end
  end
  return kept
end

-- HAProxy cancels an HTTP/2 stream that it answers before the body is in, and some clients then drop the answer.
local function wait_briefly_for_body(txn)
  local announced = math.min(tonumber(txn.sf:req_hdr("content-length")) or 0, 16384)
  for _ = 1, 25 do
    if (txn.f:req_body_len() or 0) >= announced then return end
    core.msleep(20)
  end
end

local function with_ja4(txn)
  local ja4 = txn:get_var("txn.seawall_ja4")
  if not ja4 then return url end
  return url .. (url:find("?", 1, true) and "&" or "?") .. "ja4=" .. ja4
end

core.register_action("seawall", { "http-req" }, function(txn)
  local headers = passed_on(txn.http:req_get_headers())
  headers["x-seawall-token"] = { token }
  headers["x-original-uri"] = { txn.sf:pathq() }
  headers["x-original-method"] = { txn.sf:method() }
  headers["x-real-ip"] = { txn.sf:src() }

  -- A rule may hold a request for 10 s.
  local response = core.httpclient():get({ url = with_ja4(txn), headers = headers, timeout = 20000 })
  if response.status == 204 then
    txn:set_var("txn.seawall_passed", true)
  elseif response.headers and response.headers["x-seawall-verdict"] then
    wait_briefly_for_body(txn)
    txn:done({ status = response.status, headers = passed_on(response.headers), body = response.body })
  elseif response.status >= 400 and response.status < 500 then
    txn:Warning("Seawall could not check a request: status " .. response.status)
    txn:done({ status = response.status == 431 and 431 or 500 })
  elseif fail_open and response.status ~= 500 then
    -- Any other status is HAProxy's own, for a server that did not answer.
    txn:set_var("txn.seawall_passed", true)
  end
end)
