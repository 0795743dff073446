# Selected by tuner=module.Class.
_target_: ???
