/* Plain C functions that know nothing of Tenon. */
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

#pragma GCC visibility push(default)

void multiply(const float *a, const float *b, float *c, int m, int k, size_t n, float alpha)
{
    for (int i = 0; i < m; i++)
        for (size_t j = 0; j < n; j++)
            for (int l = 0; l < k; l++)
                c[i * n + j] += alpha * a[i * k + l] * b[l * n + j];
}

/* As Fortran would have it, and it spoils its count. */
void scale_(int *count, const double *factor, float *x)
{
    while (*count > 0)
        x[--*count] *= (float)*factor;
}

void add_bias(float *x, const float *bias, long rows, long columns)
{
    for (long i = 0; bias && i < rows * columns; i++)
        x[i] += bias[i % columns];
}

void reverse(const float *x, float *y, float *scratch, int count)
{
    for (int i = 0; i < count; i++)
        scratch[count - 1 - i] = x[i];
    memcpy(y, scratch, (size_t)count * sizeof *y);
}

void dequantise(const int8_t *x, float *y, int count, float scale, int zero_point)
{
    for (int i = 0; i < count; i++)
        y[i] = scale * (float)(x[i] - zero_point);
}

void echo_numbers(float *y, char a, int8_t b, uint8_t c, short d, uint16_t e, int f, unsigned g, long long h,
                  uint64_t i, bool j, float k, double l)
{
    const float all[] = {a, b, c, d, e, (float)f, (float)g, (float)h, (float)i, j, k, (float)l};
    memcpy(y, all, sizeof all);
}

void echo_pointers(float *y, const char *mode, const char *literal, const int32_t *integers,
                   const float *reals, const int32_t *shape, const void *nothing)
{
    const float all[] = {(float)strlen(mode), literal[1], (float)integers[2], reals[1],
                         (float)shape[0],     !nothing};
    memcpy(y, all, sizeof all);
}

int8_t refuse_negative(const float *x)
{
    return *x < 0 ? -3 : 0;
}

double sum(const float *x, int count)
{
    double total = 0;
    while (count--)
        total += x[count];
    return total;
}

/* How many other calls were under way. */
int count_company(void)
{
    static atomic_int inside;
    inside++;
    usleep(1000);
    return --inside;
}
