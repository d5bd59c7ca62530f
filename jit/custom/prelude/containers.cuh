// Containers that live on the device.
