#include "wrappers/python/torch_exchange.h"

#include <algorithm>
#include <array>
#include <cstdint>

#include "wrappers/python/daemon_threads.h"
#include "wrappers/python/helpers.h"

namespace sylvite::python {
namespace {

/// DLPackExchangeAPI of dlpack.h, major version 1.
struct ExchangeApi {
  uint32_t major_version, minor_version;
  const void *previous_api, *allocate, *export_managed, *import_managed;
  int (*describe)(void* object, nb::dlpack::dltensor* description);
  int (*current_stream)(int32_t device_type, int32_t device, void** stream);
};

/// Its references are never released.
struct Torch {
  const ExchangeApi* api = nullptr;
  nb::handle tensor_type, parameter_type, is_grad_enabled, increment_version, forward_ad;
  nb::handle requires_grad, is_neg, current_level;  ///< Names.
  /// Quick functions, of which one is true whenever _arrays.in_transform is.
  std::array<nb::handle, 4> signs_of_transform;

  [[nodiscard]] bool is_plain(nb::handle value) const {
    return api != nullptr && (value.type().is(tensor_type) || value.type().is(parameter_type));
  }
};

const ExchangeApi* exchange_api(nb::handle type) {
  constexpr const char* capsule_name = "dlpack_exchange_api";
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  if (PyCapsule_IsValid(capsule.ptr(), capsule_name) == 0) {
    return nullptr;
  }
  const auto* api = static_cast<ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), capsule_name));
  return api->major_version == 1 && api->describe != nullptr ? api : nullptr;
}

/// It is filled in when the first tensor arrives, since PyTorch is never imported here.
const Torch& find_torch(nb::handle value) {
  static constinit Torch torch;
  if (torch.tensor_type.is_valid()) {
    return torch;
  }
  if (const nb::object module = array_helpers("torch_of", value); !module.is_none()) {
    park_daemons_that_terminate();
    const auto kept = [](nb::object object) { return object.release(); };
    const auto name = [&](const char* text) {
      return kept(checked(PyUnicode_InternFromString(text)));
    };
    torch = {exchange_api(module.attr("Tensor")),
             kept(module.attr("Tensor")),
             kept(module.attr("nn").attr("Parameter")),
             kept(module.attr("is_grad_enabled")),
             kept(module.attr("autograd").attr("graph").attr("increment_version")),
             kept(module.attr("autograd").attr("forward_ad")),
             name("requires_grad"),
             name("is_neg"),
             name("_current_level"),
             {kept(module.attr("_C").attr("_is_tracing")),
              kept(module.attr("_C").attr("_are_functorch_transforms_active")),
              kept(module.attr("_C").attr("_len_torch_dispatch_stack")),
              kept(module.attr("_C").attr("_is_torch_function_mode_enabled"))}};
  }
  return torch;
}

bool may_have_tangents(const Torch& torch) {
  return nb::cast<int>(nb::getattr(torch.forward_ad, torch.current_level)) >= 0;
}

bool is_negated(const Torch& torch, nb::handle tensor) {
  return checked(PyObject_CallMethodObjArgs(tensor.ptr(), torch.is_neg.ptr(), nullptr)).is(Py_True);
}

bool may_be_in_transform(const Torch& torch) {
  return std::ranges::any_of(torch.signs_of_transform, [](nb::handle sign) {
    return PyObject_IsTrue(checked(PyObject_CallNoArgs(sign.ptr())).ptr()) != 0;
  });
}

}  // namespace

std::optional<BorrowedTensor> borrow_tensor(nb::handle value, Access access) {
  const Torch& torch = find_torch(value);
  if (!torch.is_plain(value)) {
    return std::nullopt;
  }
  if (access != Access::fresh) {
    if (may_be_in_transform(torch) && array_helpers("in_transform").is(Py_True)) {
      return std::nullopt;
    }
    const bool needs_grad =
        nb::getattr(value, torch.requires_grad).is(Py_True) && torch.is_grad_enabled().is(Py_True);
    if (needs_grad || may_have_tangents(torch) || is_negated(torch, value)) {
      return std::nullopt;
    }
  }
  BorrowedTensor tensor;
  const nb::dlpack::device& device = tensor.description.device;
  // This fails for sparse, nested, quantized and meta tensors.
  if (torch.api->describe(value.ptr(), &tensor.description) != 0) {
    PyErr_Clear();
    return std::nullopt;
  }
  // A complex tensor may be conjugated.
  if (tensor.description.dtype.code == static_cast<uint8_t>(nb::dlpack::dtype_code::Complex)) {
    return std::nullopt;
  }
  if (device.device_type == nb::device::cpu::value) {
    return tensor;
  }
  if (device.device_type != nb::device::cuda::value) {
    return std::nullopt;
  }
  if (torch.api->current_stream(device.device_type, device.device_id, &tensor.stream) != 0) {
    throw nb::python_error();
  }
  return tensor;
}

bool note_plain_write(nb::handle value) {
  const Torch& torch = find_torch(value);
  if (!torch.is_plain(value)) {
    return false;
  }
  torch.increment_version(value);
  return true;
}

}  // namespace sylvite::python
