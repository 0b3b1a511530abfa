AC_DEFUN([TENON_PLUGIN_ONNX], [
TENON_PLUGIN([onnx], [ONNX], [
    AC_CHECK_HEADER([pb_decode.h], [], [missing=nanopb])
    AC_CHECK_LIB([protobuf-nanopb], [pb_decode_tag], [:], [missing=nanopb])
    PKG_CHECK_MODULES([NETTLE], [nettle], [], [missing=Nettle])
])
])
