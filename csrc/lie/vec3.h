#pragma once

#include "simd/lanes.h"

namespace hk::HK_TARGET {

template <class V>
struct Vec3 {
  V x, y, z;

  static HK_FN Vec3 read(const V* fields, int stride = 1) {
    return {fields[0], fields[stride], fields[2 * stride]};
  }
  HK_FN void write(V* fields, int stride = 1) const {
    fields[0] = x;
    fields[stride] = y;
    fields[2 * stride] = z;
  }
  HK_FN Vec3 operator+(const Vec3& b) const { return {x + b.x, y + b.y, z + b.z}; }
  HK_FN Vec3 operator-(const Vec3& b) const { return {x - b.x, y - b.y, z - b.z}; }
  HK_FN Vec3 operator*(V factor) const { return {x * factor, y * factor, z * factor}; }
};

template <class V>
HK_FN V dot(const Vec3<V>& a, const Vec3<V>& b) {
  return a.x * b.x + a.y * b.y + a.z * b.z;
}

template <class V>
HK_FN Vec3<V> cross(const Vec3<V>& a, const Vec3<V>& b) {
  return {a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

// u + s, of any length.
template <class V>
struct Quaternion {
  Vec3<V> u;
  V s;

  static HK_FN Quaternion read(const V* xyzw) { return {Vec3<V>::read(xyzw), xyzw[3]}; }
  HK_FN void write(V* xyzw) const {
    u.write(xyzw);
    xyzw[3] = s;
  }
};

// The vector a with <M, hat(w)> = a . w, for a 3x3 matrix M whose rows are `stride` apart.
template <class V>
HK_FN Vec3<V> skew_part(const V* m, int stride) {
  return {m[2 * stride + 1] - m[stride + 2], m[2] - m[2 * stride], m[stride] - m[1]};
}

}  // namespace hk::HK_TARGET
