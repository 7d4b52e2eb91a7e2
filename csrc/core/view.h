// Read access to a tensor's memory in any real dtype and with any strides.
#pragma once

#include <c10/core/ScalarType.h>

#include "core/overlap.h"

namespace detops {

#define DETOPS_FOR_EACH_REAL_TYPE(_)   \
  _(float, Float)                      \
  _(double, Double)                    \
  _(c10::Half, Half)                   \
  _(c10::BFloat16, BFloat16)           \
  _(c10::Float8_e4m3fn, Float8_e4m3fn) \
  _(c10::Float8_e5m2, Float8_e5m2)     \
  _(int64_t, Long)                     \
  _(int32_t, Int)                      \
  _(int16_t, Short)                    \
  _(int8_t, Char)                      \
  _(uint64_t, UInt64)                  \
  _(uint32_t, UInt32)                  \
  _(uint16_t, UInt16)                  \
  _(uint8_t, Byte)                     \
  _(bool, Bool)

template <typename T>
inline constexpr c10::ScalarType kScalarType = c10::CppTypeToScalarType<T>::value;

// Default-constructed, it stands for an absent tensor.
struct View {
  const void* data = nullptr;
  c10::ScalarType type = c10::ScalarType::Undefined;
  int64_t stride[4] = {};

  DETOPS_INLINE explicit operator bool() const { return type != c10::ScalarType::Undefined; }

  // Calls `use` with the data as a pointer to its own type.
  template <typename Use>
  DETOPS_INLINE void typed(const Use& use) const {
    switch (type) {
#define DETOPS_CASE(Stored, Name) \
  case c10::ScalarType::Name:     \
    return use(static_cast<const Stored*>(data));
      DETOPS_FOR_EACH_REAL_TYPE(DETOPS_CASE)
#undef DETOPS_CASE
      default:  // The ops refuse every other dtype.
        return;
    }
  }

  template <typename T>
  DETOPS_INLINE T at(int64_t i, int64_t j = 0, int64_t k = 0, int64_t l = 0) const {
    const int64_t offset = i * stride[0] + j * stride[1] + k * stride[2] + l * stride[3];
    return type == kScalarType<T> ? static_cast<const T*>(data)[offset] : converted<T>(offset);
  }

  // The four values along the dimension after the given indices.
  template <typename T, typename... Index>
  DETOPS_INLINE Box<T> box(Index... index) const {
    return {at<T>(index..., 0), at<T>(index..., 1), at<T>(index..., 2), at<T>(index..., 3)};
  }

 private:
  template <typename T>
  C10_HOST_DEVICE C10_NOINLINE T converted(int64_t offset) const {
    T value{};
    typed([&](const auto* stored) { value = static_cast<T>(stored[offset]); });
    return value;
  }
};

}  // namespace detops
