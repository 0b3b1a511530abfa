/* The specialisation constants of all kernels, with their ids. C and GLSL each define INT, REAL, SIZED and
 * AXES before they include this. A kernel reads the operands a, b and c and writes y.
 *
 * SIZED and AXES parameters may follow from a free dimension. Such a one is specialised as PUSHED plus the
 * place of its value among the push constants, so that one pipeline serves every shape. */

/* Operands, in this order: real = SCALE * (stored - ZERO). */
// clang-format off
INT(A_TYPE, 0) REAL(A_SCALE, 1)  INT(A_ZERO, 2)
INT(B_TYPE, 3) REAL(B_SCALE, 4)  INT(B_ZERO, 5)
INT(C_TYPE, 6) REAL(C_SCALE, 7)  INT(C_ZERO, 8)
INT(Y_TYPE, 9) REAL(Y_SCALE, 10) INT(Y_ZERO, 11)

SIZED(COUNT, 12) /* of the results, or of the tiles or rows that hold them */
INT(OPERATION, 13)
INT(HAS_B, 14) INT(HAS_C, 15)
REAL(GAIN, 16) REAL(EPSILON, 17)

/* What follows the operation: a clamp, the sum with c and its clamp, an activation. */
REAL(LOW, 18) REAL(HIGH, 19)
INT(RESIDUAL, 20) REAL(SUM_LOW, 21) REAL(SUM_HIGH, 22)
INT(ACTIVATION, 23) REAL(ALPHA, 24) REAL(BETA, 25)
INT(TIES_TO_EVEN, 26)

/* Integer arithmetic: the stored result's range, and multipliers as mantissa and shift. */
INT(INTEGER, 27) INT(STORED_LOW, 28) INT(STORED_HIGH, 29) INT(LEFT_SHIFT, 30)
INT(A_MANTISSA, 31) INT(A_SHIFT, 32)
INT(B_MANTISSA, 33) INT(B_SHIFT, 34)
SIZED(Y_MANTISSA, 35) SIZED(Y_SHIFT, 36)

/* Windows: height, then width, as the members of tenon_window_axis. */
SIZED(IN_H, 37) SIZED(OUT_H, 38) INT(TAPS_H, 39) INT(STRIDE_H, 40) INT(DILATION_H, 41) SIZED(BEFORE_H, 42) SIZED(AFTER_H, 43)
SIZED(IN_W, 44) SIZED(OUT_W, 45) INT(TAPS_W, 46) INT(STRIDE_W, 47) INT(DILATION_W, 48) SIZED(BEFORE_W, 49) SIZED(AFTER_W, 50)
INT(COUNT_PADS, 51)

/* Products: ROWS by DEPTH times DEPTH by COLUMNS, for each group. */
SIZED(ROWS, 52) SIZED(DEPTH, 53) SIZED(COLUMNS, 54) INT(GROUPS, 55)
INT(TILE_ROWS, 56) INT(TILE_QUADS, 57) INT(PANELS, 58)
INT(TRANSPOSE_A, 59) INT(TRANSPOSE_B, 60)
INT(OFFSET_WEIGHTS, 61) /* some integer weights have a zero point */

/* LANES invocations share a panel of weights, or a row of LENGTH elements that lie INNER apart. */
SIZED(LANES, 62) SIZED(LENGTH, 63) SIZED(INNER, 64) SIZED(MIDDLE, 65)

/* Copies: results go to Y_START, in runs of LENGTH that start Y_STRIDE apart. */
INT(EDGE, 66) INT(FILL, 67) SIZED(A_START, 68) SIZED(Y_START, 69) SIZED(Y_STRIDE, 70)

SIZED(NODE_NUMBER, 71) /* counted from 1, for report_bad_data() */
INT(INTERLEAVED, 72)   /* a rotation turns neighbours */

/* A walk over the axes SIZE, outermost first, with each operand's strides. */
SIZED(A_WALK, 73) SIZED(B_WALK, 74) SIZED(C_WALK, 75)
AXES(SIZE, 76, 77, 78, 79, 80, 81)
AXES(A_STRIDE, 82, 83, 84, 85, 86, 87)
AXES(B_STRIDE, 88, 89, 90, 91, 92, 93)
AXES(C_STRIDE, 94, 95, 96, 97, 98, 99)
AXES(EXTENT, 100, 101, 102, 103, 104, 105) /* of the reduced axes, or of the source of a padded copy */
AXES(BEFORE, 106, 107, 108, 109, 110, 111)

/* Weights in blocks: BLOCK weights of BITS bits take BLOCK_WORDS words, which are read STEP_WORDS at a time. */
INT(BITS, 112) INT(BLOCK, 113) INT(BLOCK_WORDS, 114) INT(STEP_WORDS, 115)

/* Caches: each of QUERIES has HEADS, of which SHARERS attend to one head of the KEYS. */
SIZED(QUERIES, 116) SIZED(HEADS, 117) SIZED(SHARERS, 118) SIZED(KEYS, 119) SIZED(FIRST_ROW, 120)
SIZED(BATCH_STRIDE, 121) SIZED(TIME_STRIDE, 122) SIZED(HEAD_STRIDE, 123)
INT(CAUSAL, 124) INT(LOOK_BACK, 125) REAL(SOFT_CAP, 126)

INT(SPLIT, 127)   /* invocations that share the sums of a convolution's tile */
INT(REPAIRS, 128) /* a convolution computes only the tiles in which y holds a NaN */
INT(SHARES, 129)  /* a product of computed matrices goes through shared memory */
    // clang-format on
