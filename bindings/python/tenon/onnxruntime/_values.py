"""Tensors in host memory, and bindings of them to a session's ports."""

from __future__ import annotations

import math
import weakref
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._arrays import Array, dense
from ._descriptions import ELEMENT_TYPES, type_name
from ._exceptions import unhonoured

if TYPE_CHECKING:
    from ._session import InferenceSession

_NUMBERS = {name: number for number, name in ELEMENT_TYPES.items()}


def _require_cpu(device_type: str) -> None:
    if device_type.lower() != "cpu":
        raise RuntimeError(f"Tenon's stand-in for onnxruntime has no memory on the device {device_type!r}")


def _dtype(element_type: Any) -> np.dtype[Any]:
    name = ELEMENT_TYPES.get(element_type) if isinstance(element_type, int) else np.dtype(element_type).name
    if name is None or name not in _NUMBERS:
        raise RuntimeError(f"Tenon's stand-in for onnxruntime has no tensors of the type {element_type}")
    return np.dtype(name)


class _Presents:
    """The results that are not C-contiguous, as caches are, for as long as the program keeps them.

    ONNX Runtime's always are, so a program may bind one by its address and shape.
    """

    def __init__(self) -> None:
        self._kept: dict[int, tuple[weakref.ref[Array], list[int]]] = {}

    def add(self, array: Array) -> None:
        key = id(array)
        self._kept[key] = weakref.ref(array, lambda _: self._kept.pop(key, None)), []

    def around(self, address: int) -> Array | None:
        for reference, bounds in list(self._kept.values()):
            if not bounds and (array := reference()) is not None:
                bounds[:] = array.ctypes.data, array.ctypes.data + array.nbytes
            if bounds and bounds[0] <= address < bounds[1]:
                return reference()
        return None


presents = _Presents()


def _array_at(address: int, element_type: Any, shape: Sequence[int]) -> Array:
    import ctypes

    dtype, count = _dtype(element_type), math.prod(shape)
    if not count:
        return np.empty(shape, dtype)
    if not address:
        raise RuntimeError("cannot bind a null pointer")
    if (present := presents.around(address)) is not None:
        if (address, dtype, tuple(shape)) != (present.ctypes.data, present.dtype, present.shape):
            raise RuntimeError("a cache is not C-contiguous: bind all of it, or np.ascontiguousarray() of it")
        return present
    memory = memoryview((ctypes.c_char * (count * dtype.itemsize)).from_address(address))
    return np.frombuffer(memory, dtype).reshape(shape)


class OrtDevice:
    """The CPU."""

    @staticmethod
    def make(ort_device_name: str, device_id: int, vendor_id: int = -1) -> OrtDevice:
        _require_cpu(ort_device_name)
        return OrtDevice()

    def device_id(self) -> int:
        return 0

    def device_type(self) -> int:
        return 0


class SparseTensor:
    """Only for annotations and isinstance(), since ONNX Runtime lists it among the types of a result."""

    def __init__(self, *arguments: object) -> None:
        raise unhonoured("sparse tensors")


class OrtValue:
    """A tensor that shares its memory with a NumPy array. After a fallback it may be any other result."""

    def __init__(self, value: Any) -> None:
        # Programs take its address, and a cache comes as a view with other strides.
        self._value = dense(value, value.dtype) if isinstance(value, np.ndarray) else value

    @classmethod
    def ortvalue_from_numpy(
        cls, numpy_obj: Array, /, device_type: str = "cpu", device_id: int = 0, vendor_id: int = -1
    ) -> OrtValue:
        _require_cpu(device_type)
        if not isinstance(numpy_obj, np.ndarray):
            raise TypeError(f"expected an array, not {type(numpy_obj).__name__}")
        return cls(dense(numpy_obj, _dtype(numpy_obj.dtype)))

    @classmethod
    def ortvalue_from_numpy_with_onnx_type(cls, data: Array, /, onnx_element_type: int) -> OrtValue:
        return cls.ortvalue_from_numpy(data.view(_dtype(onnx_element_type)))

    @classmethod
    def ortvalue_from_shape_and_type(
        cls,
        shape: Sequence[int],
        element_type: Any,
        device_type: str = "cpu",
        device_id: int = 0,
        vendor_id: int = -1,
    ) -> OrtValue:
        _require_cpu(device_type)
        return cls(np.zeros(shape, _dtype(element_type)))

    @classmethod
    def from_dlpack(cls, data: Any, /) -> OrtValue:
        return cls.ortvalue_from_numpy(np.from_dlpack(data))

    def numpy(self) -> Array:
        if not isinstance(self._value, np.ndarray):
            raise RuntimeError("the value is not a tensor")
        return self._value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype) if copy else np.asarray(self.numpy(), dtype)

    def __dlpack__(self, **options: Any) -> Any:
        return self.numpy().__dlpack__(**options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def data_ptr(self) -> int:
        return int(self.numpy().__array_interface__["data"][0])

    def device_name(self) -> str:
        return "cpu"

    def shape(self) -> list[int]:
        return list(self.numpy().shape)

    def data_type(self) -> str:
        return type_name(self.numpy().dtype)

    def element_type(self) -> int:
        return _NUMBERS[_dtype(self.numpy().dtype).name]

    def tensor_size_in_bytes(self) -> int:
        return self.numpy().nbytes

    def has_value(self) -> bool:
        return self._value is not None

    def is_tensor(self) -> bool:
        return isinstance(self._value, np.ndarray)

    def is_sparse_tensor(self) -> bool:
        return False

    def is_tensor_sequence(self) -> bool:
        return isinstance(self._value, list)

    def update_inplace(self, data: Array | OrtValue) -> None:
        source, own = data.numpy() if isinstance(data, OrtValue) else data, self.numpy()
        if not isinstance(source, np.ndarray):
            raise TypeError(f"expected an array or an OrtValue, not {type(data).__name__}")
        if source.size != own.size or source.dtype != own.dtype:
            raise RuntimeError(
                f"{source.dtype}{list(source.shape)} does not fit {own.dtype}{list(own.shape)}"
            )
        own[...] = source.reshape(own.shape)


class IOBinding:
    """Inputs are used in place. A result is copied to the memory that its output is bound to."""

    def __init__(self, session: InferenceSession) -> None:
        self._session = session
        self._inputs: dict[str, Any] = {}
        self._targets: dict[str, OrtValue | None] = {}
        self._results: dict[str, OrtValue] = {}

    def bind_cpu_input(self, name: str, arr_on_cpu: Any) -> None:
        if all(port.name != name for port in self._session.get_inputs()):
            raise RuntimeError(f"the model has no input {name!r}")
        if isinstance(arr_on_cpu, np.ndarray):  # as in ONNX Runtime, one with gaps is copied now
            arr_on_cpu = np.asarray(arr_on_cpu, order="C")
        self._inputs[name] = arr_on_cpu

    def bind_input(
        self,
        name: str,
        device_type: str,
        device_id: int,
        element_type: Any,
        shape: Sequence[int],
        buffer_ptr: int,
    ) -> None:
        _require_cpu(device_type)
        self.bind_cpu_input(name, None)
        self._inputs[name] = _array_at(buffer_ptr, element_type, shape)  # not a dense copy

    def bind_ortvalue_input(self, name: str, ortvalue: OrtValue) -> None:
        self.bind_cpu_input(name, ortvalue._value)

    def bind_output(
        self,
        name: str,
        device_type: str = "cpu",
        device_id: int = 0,
        element_type: Any = None,
        shape: Sequence[int] | None = None,
        buffer_ptr: int | None = None,
    ) -> None:
        _require_cpu(device_type)
        if buffer_ptr is None:
            self._targets[name] = None
            self._results.pop(name, None)
        elif element_type is None or shape is None:
            raise ValueError("a buffer needs its element_type and shape")
        else:
            target = OrtValue(None)
            target._value = _array_at(buffer_ptr, element_type, shape)  # not a dense copy
            self.bind_ortvalue_output(name, target)

    def bind_ortvalue_output(self, name: str, ortvalue: OrtValue) -> None:
        self._targets[name] = self._results[name] = ortvalue

    def synchronize_inputs(self) -> None:
        """Host memory needs none."""

    def synchronize_outputs(self) -> None:
        """Host memory needs none."""

    def get_outputs(self) -> list[OrtValue]:
        return [self._results.get(name) or OrtValue(None) for name in self._targets]

    def copy_outputs_to_cpu(self) -> list[Any]:
        return [value.numpy().copy() if value.is_tensor() else value._value for value in self.get_outputs()]

    def clear_binding_inputs(self) -> None:
        self._inputs.clear()

    def clear_binding_outputs(self) -> None:
        self._targets.clear()
        self._results.clear()

    def _deliver(self, results: Sequence[Any]) -> None:
        for (name, target), result in zip(self._targets.items(), results, strict=True):
            # Until an output is bound again, programs may keep its first value and read each result from it.
            value = self._results.get(name)
            if value and value.is_tensor() and value.numpy().shape == np.shape(result):
                value.update_inplace(result)
            elif target is None:
                self._results[name] = OrtValue(result)
            else:
                raise RuntimeError(
                    f"output {name!r} is {list(result.shape)}, but is bound to {target.shape()}"
                )
