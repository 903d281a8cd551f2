#%Module1.0
# @STAMP@
set prefix @PREFIX@
set automatic @AUTOMATIC@

# The variable, the text before and after the prefix, the path that it needs, a list's separator.
set settings {
@SETTINGS@
}

proc ModulesHelp {} {
  puts stderr @HELP@
}
module-whatis @WHATIS@
conflict gpu-env @CONFLICTS@

# An unload undoes what the load recorded: the node and the prefix may have changed since.
set unloading [module-info mode remove]
set applied {}
set replaced {}
if {$unloading} {
  catch {set prefix $env(GPU_ENV_MODULE)}
  catch {set applied [split $env(GPU_ENV_MODULE_SET) :]}
  catch {set replaced [split $env(GPU_ENV_MODULE_SAVED) :]}
} elseif {[module-info mode load]} {
  if {$automatic} {
    set script [file join [file dirname $ModulesCurrentModulefile] .auto.sh]
    lassign [split [exec /bin/sh $script 2> /dev/null] \n] prefix note
    if {$note ne ""} {puts stderr "gpu-env/auto: $note"}
    if {$prefix eq ""} break
  }
  if {![file exists $prefix/gpu-env.json]} {
    puts stderr "gpu-env: $prefix is gone, or you may not read it"
    break
  }
}

set can_push [llength [info commands pushenv]]
foreach {name before after needs separator} $settings {
  if {$unloading ? $name ni $applied : ![file exists $prefix/$needs]} continue
  set value $before$prefix$after

  # Modules before 5.1 have no pushenv, and none puts back an empty list, so we keep those values.
  set pushed [expr {$can_push && $separator eq ""}]
  set old ""
  if {$unloading} {
    catch {set old $env(GPU_ENV_MODULE_OLD_$name)}
  } else {
    lappend applied $name
    if {!$pushed && [info exists env($name)]} {
      set old $env($name)
      if {$separator ne ":" || $old eq ""} {lappend replaced $name}
    }
  }
  if {$name in $replaced} {setenv GPU_ENV_MODULE_OLD_$name $old}

  if {$pushed} {
    pushenv $name $value
  } elseif {$separator eq ":"} {
    if {$unloading && $name in $replaced && [getenv $name] ne $value} {
      set replaced [lsearch -all -inline -not $replaced $name]
    }
    prepend-path $name $value
  } elseif {$separator ne "" && $old ne ""} {
    setenv $name $value$separator$old
  } else {
    setenv $name $value
  }
  if {$unloading && $name in $replaced} {unsetenv $name $old}
}
setenv GPU_ENV_MODULE $prefix
setenv GPU_ENV_MODULE_SET [join $applied :]
setenv GPU_ENV_MODULE_SAVED [join $replaced :]
