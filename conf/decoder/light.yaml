_target_: lowlevel_seg.models.LightDecoder
width: 64
prior: ${oc.select:task.foreground_share,null}
