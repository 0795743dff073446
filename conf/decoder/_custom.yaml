# Selected by decoder=module.Class.
_target_: ???
