-- @STAMP@
local prefix = @PREFIX@
local automatic = @AUTOMATIC@

-- The variable, the text before and after the prefix, the path that it needs, a list's separator,
-- and any path that rules it out.
local settings = {
@ASSIGNMENTS@
}
-- The variable, its value unless the user has set one, the path that it needs.
local defaults = {
@DEFAULTS@
}

help(@HELP@)
whatis(@WHATIS@)
-- Lmod never holds two modules of one name, so a site's own of our name needs no rule.
local rivals = {@CONFLICTS@}
for _, name in ipairs(rivals) do
  if not isloaded(name .. "/.gpu-env") then conflict(name) end
end

local function quoted(text)
  return "'" .. text:gsub("'", "'\\''") .. "'"
end

local script = quoted(pathJoin(dirname(myFileName()), ".auto.sh"))

local function choose()
  local chosen, note = subprocess("/bin/sh " .. script):match("^([^\n]*)\n?([^\n]*)")
  if chosen == "" then LmodError("@FAMILY@/auto: " .. note) end
  if note ~= "" then LmodMessage("@FAMILY@/auto: " .. note) end
  return chosen
end

local function exists(path)
  return isDir(path) or isFile(path)
end

local function names(variable)
  local found = {}
  for name in (os.getenv(variable) or ""):gmatch("[%w_]+") do found[name] = true end
  return found
end

-- Lmod unsets a variable that was empty, so the shell puts it back. This runs after any load in
-- the same command, which therefore still finds the list, and keeps it.
local function restore_empty(name)
  local commands = {
    sh = 'export NAME="${NAME-}"; [ -n "${GPU_ENV_MODULE-}" ] || unset GPU_ENV_MODULE_EMPTY',
    csh = "printenv NAME > /dev/null || setenv NAME; "
      .. "printenv GPU_ENV_MODULE > /dev/null || unsetenv GPU_ENV_MODULE_EMPTY",
    fish = "set -q NAME; or set -gx NAME ''; "
      .. "set -q GPU_ENV_MODULE; or set -e GPU_ENV_MODULE_EMPTY; true",
  }
  local command = commands[myShellType()]
  if command then execute({cmd = (command:gsub("NAME", name)), modeA = {"unload"}}) end
end

-- An unload undoes what the load recorded: the node and the prefix may have changed since.
local unloading = mode() == "unload"
local were_set, were_empty = names("GPU_ENV_MODULE_SET"), names("GPU_ENV_MODULE_EMPTY")
if unloading then
  prefix = os.getenv("GPU_ENV_MODULE") or prefix
elseif mode() == "load" then
  if automatic then
    prefix = choose()
  else
    local misfit = subprocess("/bin/sh " .. script .. " " .. quoted(prefix) .. " 2> /dev/null")
    if misfit:find("cannot run") then LmodMessage("gpu-env: " .. misfit:match("[^\n]*")) end
  end
  if not exists(prefix .. "/gpu-env.json") then
    LmodError("gpu-env: " .. prefix .. " is gone, or you may not read it")
  end
  local check = quoted(@CUT_FILE_CHECK@)
  local damage = subprocess("/bin/sh -c " .. check .. " sh " .. quoted(prefix))
  if damage:find("%S") then LmodError("gpu-env: " .. damage) end
  local active = os.getenv("GPU_ENV_ACTIVE") or prefix
  if active ~= prefix then
    LmodMessage("gpu-env: " .. active .. " is still active behind this; run gpu_env_deactivate")
  end
end

-- A prefix that holds CUDA and no sitecustomize takes the one beside the modules.
local root = myFileName():gsub("/[^/]+/[^/]+/[^/]+$", "")
local startup, spare = prefix .. "/etc/python", unloading and were_set.spare
if not unloading and exists(prefix .. "/version.txt") and not exists(startup) then spare = true end
if spare then startup = root .. "/python" end

local own = unloading and os.getenv("GPU_ENV_MODULE_OWN") or ""
if mode() == "load" and isFile(startup .. "/ask-venv.sh") then
  own = subprocess("/bin/sh " .. quoted(startup .. "/ask-venv.sh") .. " " .. quoted(prefix))
end

local set, empty = {spare and "spare" or nil}, {}
for _, setting in ipairs(settings) do
  local name, separator, needs = setting[1], setting[5], prefix .. "/" .. setting[4]
  local value, old = setting[2] .. prefix .. setting[3], os.getenv(name)
  if name == "PYTHONPATH" then value, needs = startup, startup end
  local is_ruled_out = setting[6] ~= "" and exists(prefix .. "/" .. setting[6])
  if (unloading and were_set[name]) or (not unloading and exists(needs) and not is_ruled_out) then
    set[#set + 1] = name
    if old == "" or (not old and were_empty[name]) then empty[#empty + 1] = name end
    if separator == ":" then
      prepend_path(name, value)
    else
      pushenv(name, (separator ~= "" and old and old ~= "") and value .. separator .. old or value)
    end
  end
end

for _, default in ipairs(defaults) do
  local name, value, needs = default[1], default[2], default[3]
  local is_wanted = exists(prefix .. "/" .. needs) and (os.getenv(name) or "") == ""
  if (unloading and were_set[name]) or (not unloading and is_wanted) then
    set[#set + 1] = name
    setenv(name, value)
  end
end

-- The active venv's own NVIDIA libraries go before ours.
if own ~= "" then
  prepend_path("LD_LIBRARY_PATH", own)
  setenv("GPU_ENV_OWN", own)
  setenv("GPU_ENV_MODULE_OWN", own)
end

-- The forward-compatibility driver serves only the node that tried it.
local compat = unloading and were_set.compat
if mode() == "load" and isFile(prefix .. "/compat/choose.sh") then
  local words = {quoted(prefix .. "/compat/choose.sh"), quoted(prefix), quoted(@PYTHON@)}
  local said = subprocess("/bin/sh " .. table.concat(words, " ") .. " 2>&1 && echo used")
  compat = said:find("used%s*$") ~= nil
  if not compat and said:find("%S") then LmodMessage("gpu-env: " .. said) end
end
if compat then
  set[#set + 1] = "compat"
  prepend_path("LD_LIBRARY_PATH", prefix .. "/compat/lib")
end
setenv("GPU_ENV_MODULE", prefix)
setenv("GPU_ENV_MODULE_SET", table.concat(set, ":"))
if unloading then
  for name in pairs(were_empty) do restore_empty(name) end
elseif #empty > 0 then
  setenv("GPU_ENV_MODULE_EMPTY", table.concat(empty, ":"))
end

-- Hold the name of each rival that the site has, so that none can be loaded over us unnoticed.
local guards = root .. "/guards"
local held = {}
for _, name in ipairs(rivals) do
  local guard = name .. "/.gpu-env"
  if unloading and isloaded(guard) then
    load(guard)
  elseif mode() == "load" and isDir(guards) and (not isAvail or isAvail(name)) then
    held[#held + 1] = guard
  end
end
if unloading or #held > 0 then append_path("MODULEPATH", guards) end
for _, guard in ipairs(held) do load(guard) end
