function _gpu_env_undo -a name value gap;
  set -l old GPU_ENV_OLD_$name;
  if test "$$name" = "$value";
    if set -q $old; set -gx $name "$$old"; set -eg $old; else; set -eg $name; end;
  else if test -n "$gap"; and test -n "$$name";
    set -l rest (string replace -- "$gap$value$gap" "$gap" "$gap$$name$gap" | string collect);
    set -gx $name (string sub --start 2 --end -1 -- "$rest" | string collect);
  end;
end;
function _gpu_env_set -a name value gap;
  if test -n "$gap"; and test -n "$$name";
    set -gx $name "$value$gap$$name";
  else;
    if set -q $name; set -gx GPU_ENV_OLD_$name "$$name"; end;
    set -gx $name "$value";
  end;
end;
function _gpu_env_resume -a name value gap;
  contains -- $name (string split : -- "$GPU_ENV_MODULE_SET"); or return 0;
  test "$gap" != :; or test -e "$value"; or return 0;
  if test -n "$gap"; or not set -q $name;
    _gpu_env_undo $argv; _gpu_env_set $argv;
    if set -q GPU_ENV_OLD_$name; set -eg GPU_ENV_OLD_$name; end;
  end;
end;
function _gpu_env_leave;
  @RELEASE@
  if set -q GPU_ENV_ACTIVE;
    @UNDO@
    for old in @REPLACED@; if set -q $old; set -eg $old; end; end;
    set -eg GPU_ENV_ACTIVE;
  end;
end;
function gpu_env_deactivate;
  set -q GPU_ENV_ACTIVE; or return 0;
  _gpu_env_leave;
  if set -q GPU_ENV_MODULE;
    @RESUME@
    @RESUME_OWN@
  end;
end;
_gpu_env_leave;
if string match -q -- '/*' "$GPU_ENV";
  set -gx GPU_ENV_ACTIVE $GPU_ENV; set -gx GPU_ENV_OLD_GPU_ENV $GPU_ENV; _gpu_env_leave;
end;
set -gx GPU_ENV_ACTIVE @PREFIX@;
