#%Module1.0
# @STAMP@
set prefix @PREFIX@
set automatic @AUTOMATIC@

# The variable, the text before and after the prefix, the path that it needs, a list's separator,
# and any path that rules it out.
set settings {
@ASSIGNMENTS@
}
# The variable, its value unless the user has set one, the path that it needs.
set defaults {
@DEFAULTS@
}

proc ModulesHelp {} {
  puts stderr @HELP@
}
module-whatis @WHATIS@
conflict @FAMILY@ @CONFLICTS@

# An unload undoes what the load recorded: the node and the prefix may have changed since.
set unloading [module-info mode remove]
set applied {}
if {$unloading} {
  set prefix [getenv GPU_ENV_MODULE $prefix]
  set applied [split [getenv GPU_ENV_MODULE_SET ""] :]
} elseif {[module-info mode load]} {
  set script [file join [file dirname $ModulesCurrentModulefile] .auto.sh]
  if {$automatic} {
    lassign [split [exec /bin/sh $script 2> /dev/null] \n] prefix note
    if {$note ne ""} {puts stderr "@FAMILY@/auto: $note"}
    if {$prefix eq ""} break
  } elseif {[file readable $script]} {
    set misfit [exec /bin/sh $script $prefix 2> /dev/null]
    if {[string match "*cannot run*" $misfit]} {puts stderr "gpu-env: $misfit"}
  }
  if {![file exists $prefix/gpu-env.json]} {
    puts stderr "gpu-env: $prefix is gone, or you may not read it"
    break
  }
  set damage [exec /bin/sh -c @CUT_FILE_CHECK@ sh $prefix 2> /dev/null]
  if {$damage ne ""} {
    puts stderr "gpu-env: $damage"
    break
  }
  set active [getenv GPU_ENV_ACTIVE $prefix]
  if {$active ne $prefix} {
    puts stderr "gpu-env: $active is still active behind this; run gpu_env_deactivate"
  }
}

# In a switch, the next module would read the value that an unloading `setenv` was given.
proc put {name value} {
  if {[module-info mode remove]} {set value ""}
  setenv $name $value
}

# A prefix that holds CUDA and no sitecustomize takes the one beside the modules.
set startup $prefix/etc/python
if {!$unloading && [file exists $prefix/version.txt] && ![file exists $startup]} {
  lappend applied spare
}
if {"spare" in $applied} {
  set startup [file dirname [file dirname [file dirname $ModulesCurrentModulefile]]]/python
}

# The active venv's own NVIDIA libraries go before ours.
set own ""
if {$unloading} {
  set own [getenv GPU_ENV_MODULE_OWN ""]
  if {$own ne ""} {prepend-path LD_LIBRARY_PATH $own}
} elseif {[module-info mode load] && [file exists $startup/ask-venv.sh]} {
  set own [exec /bin/sh $startup/ask-venv.sh $prefix 2> /dev/null]
}

# We keep old values ourselves. Modules 4 has no pushenv, and that of 5.2 loses them in a switch.
set absent "\n"
set rows {}
set names {}
foreach {name b c d e f} $settings {
  # Where a list gains two folders, the first row keeps its old value.
  lappend rows [list $name $b $c $d $e $f [expr {$name ni $names}]]
  lappend names $name
}
foreach row [expr {$unloading ? [lreverse $rows] : $rows}] {
  lassign $row name before after needs separator unless first
  set value $before$prefix$after
  set needs $prefix/$needs
  if {$name eq "PYTHONPATH"} {lassign [list $startup $startup] value needs}
  if {$unloading ? $name ni $applied : ![file exists $needs]} continue
  if {!$unloading} {
    if {$unless ne "" && [file exists $prefix/$unless]} continue
    set first [expr {$name ni $applied}]
    lappend applied $name
  }
  set now [getenv $name $absent]
  set old $now
  if {$unloading} {set old [getenv GPU_ENV_MODULE_OLD_$name $absent]}

  # A search path needs keeping only where it was empty, which an unload would turn into unset.
  set kept [expr {$first && $old ne $absent && ($separator ne ":" || $old eq "")}]
  if {$kept && ![module-info mode display]} {put GPU_ENV_MODULE_OLD_$name $old}
  if {$separator eq ":"} {
    prepend-path $name $value
  } elseif {$separator ne "" && $kept && $old ne ""} {
    put $name $value$separator$old
  } else {
    put $name $value
  }
  if {$unloading && $kept && ($separator ne ":" || $now in [list $value $absent])} {
    unsetenv $name $old
  }
}

foreach {name value needs} $defaults {
  if {$unloading ? $name in $applied : [file exists $prefix/$needs] && [getenv $name ""] eq ""} {
    lappend applied $name
    put $name $value
  }
}

if {$own ne ""} {
  if {!$unloading} {prepend-path LD_LIBRARY_PATH $own}
  put GPU_ENV_OWN $own
  put GPU_ENV_MODULE_OWN $own
}

# The forward-compatibility driver serves only the node that tried it.
set compat [expr {$unloading && "compat" in $applied}]
if {!$unloading && [module-info mode load] && [file exists $prefix/compat/choose.sh]} {
  set ask {/bin/sh "$1/compat/choose.sh" "$1" "$2" 2>&1 && echo used; true}
  set said [exec /bin/sh -c $ask sh $prefix @PYTHON@]
  set compat [string match *used $said]
  if {$compat} {lappend applied compat} elseif {$said ne ""} {puts stderr "gpu-env: $said"}
}
if {$compat} {prepend-path LD_LIBRARY_PATH $prefix/compat/lib}
put GPU_ENV_MODULE $prefix
put GPU_ENV_MODULE_SET [join $applied :]
