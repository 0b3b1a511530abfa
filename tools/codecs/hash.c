#include "tools/codecs/codecs.h"

#include <nettle/base16.h>
#include <nettle/sha2.h>

static void hash_file(FILE *file, char digits[HASH_DIGITS + 1])
{
    struct sha256_ctx hash;
    uint8_t piece[65536], digest[SHA256_DIGEST_SIZE];
    sha256_init(&hash);
    while (!feof(file) && !ferror(file))
        sha256_update(&hash, fread(piece, 1, sizeof piece, file), piece);
    sha256_digest(&hash, sizeof digest, digest);
    base16_encode_update(digits, sizeof digest, digest);
    digits[HASH_DIGITS] = '\0';
}

MODULE_TABLE(hash_codec) = {PACKAGE_VERSION, hash_file};
